"""Record inputs and outputs of PyTorch's quantized kernels, which it is going to remove.

    python -m tests.engines.record_pytorch

Few outputs depend on a kernel's last float32 bit. So for each proof this keeps the
cases, among many, in which PyTorch is furthest from qlab's other formulas.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import torch

import qlab
from qlab import QParams, QTensor
from qlab.engines import pytorch
from qlab.engines.pytorch_backends import BACKENDS
from tests.engines import cases
from tests.engines.proofs import PROOFS, version

FILE = Path(__file__).with_name("pytorch_vectors.json.gz")
CROPS = {"quantize": np.s_[:, :128], "linear": np.s_[:24], "conv2d": np.s_[:1, :, :6, :7]}


def encode(value):
    if isinstance(value, QTensor):
        return {"codes": value.codes.tolist(), "qparams": value.qparams}
    if isinstance(value, QParams):
        grid = {"scale": value.scale.tolist(), "zero_point": value.zero_point.tolist()}
        return grid | {"dtype": str(value.dtype), "axis": value.axis}
    return {"floats": value.tolist()}


def decode(fields):
    if "codes" in fields:
        return QTensor(**fields)
    if "scale" in fields:
        return QParams(**fields)
    return torch.tensor(fields["floats"]) if "floats" in fields else fields


def load():
    return json.loads(gzip.decompress(FILE.read_bytes()), object_hook=decode)


def records(proof):
    for seed in range(300):
        arguments, options = proof.case(cases.Draw(seed))
        if proof.case is cases.all_pairs:  # 64 codes of a with 64 of b will do.
            *pair, output = arguments
            arguments = *(QTensor(q.codes[::4, ::4].contiguous(), q.qparams) for q in pair), output
        if proof.op in CROPS:
            first, *others = arguments
            values = getattr(first, "codes", first)[CROPS[proof.op]].contiguous()
            arguments = (
                values if proof.op == "quantize" else QTensor(values, first.qparams),
                *others,
            )
        yield {
            "name": f"{proof}, seed {seed}",
            "op": proof.op,
            "arguments": arguments,
            "options": options | proof.model_options(arguments, options),
            "expected": proof.real()(*arguments, **options),
        }


def rivals(record):
    """What other formulas give for the same arguments."""
    op, arguments, options = record["op"], record["arguments"], record["options"]
    geometry = {k: options[k] for k in ("stride", "padding", "dilation", "groups") if k in options}
    yield getattr(qlab, op)(*arguments, **geometry)
    for backend in BACKENDS if op in ("linear", "conv2d") else ():
        if backend != options.get("backend", "fbgemm"):
            yield getattr(pytorch, op)(*arguments, **geometry, backend=backend)


def distances(record):
    return sorted(int((each.codes != record["expected"].codes).sum()) for each in rivals(record))


def main():
    kept = []
    for proof in PROOFS:
        if proof.engine == "pytorch" and not proof.obstacle() and "all codes" not in proof.detail:
            ranked = sorted(records(proof), key=distances, reverse=True)
            for per_channel in (False, True):  # FBGEMM has a formula for each.
                kept += [r for r in ranked if has_channels(r) == per_channel][:1]
    text = json.dumps({"torch": version("pytorch"), "cases": kept}, default=encode)
    FILE.write_bytes(gzip.compress(text.encode(), mtime=0))


def has_channels(record):
    return any(isinstance(q, QTensor) and q.qparams.axis == 0 for q in record["arguments"])


if __name__ == "__main__":
    main()
