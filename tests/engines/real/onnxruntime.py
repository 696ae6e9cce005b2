"""One-op models run by ONNX Runtime, called as qlab.engines.onnxruntime is."""

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from qlab import QTensor
from tests.engines.real.worker import Worker, run_onnx

NATIVE = Worker()
MICROSOFT = "com.microsoft"


def element_type(dtype):
    return getattr(TensorProto, f"{'' if dtype.signed else 'U'}INT{dtype.bits}")


def grid(qparams):
    stored = helper.tensor_dtype_to_np_dtype(element_type(qparams.dtype))
    return [qparams.scale.numpy(), qparams.zero_point.numpy().astype(stored)]


def operand(q):
    scale, zero_point = grid(q.qparams)
    return [q.codes.numpy().astype(zero_point.dtype), scale, zero_point]


def run(op, arrays, output_type, *, fed=0, domain="", worker=NATIVE, **attributes):
    """One array is fed in and the rest are constants, as weights are in a real model."""
    names = [f"input{i}" for i in range(len(arrays))]
    nodes = [
        helper.make_node(op, names, ["result"], domain=domain, **attributes),
        # NumPy has no 2- or 4-bit types to hand back.
        helper.make_node("Cast", ["result"], ["output"], to=output_type),
    ]
    constants = list(map(numpy_helper.from_array, arrays, names))
    variable = constants.pop(fed)
    inputs = [helper.make_tensor_value_info(variable.name, variable.data_type, variable.dims)]
    outputs = [helper.make_tensor_value_info("output", output_type, None)]
    model = helper.make_model(
        helper.make_graph(nodes, op, inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", 25), helper.make_opsetid(MICROSOFT, 1)],
        ir_version=13,
    )
    return worker.call(run_onnx, model.SerializeToString(), {variable.name: arrays[fed]})


def codes(op, arrays, qparams, **options):
    return QTensor(run(op, arrays, TensorProto.INT32, **options), qparams)


def layout(qparams):
    return {"axis": qparams.axis, "block_size": qparams.block_size}


def quantize(x, qparams):
    return codes("QuantizeLinear", [x.numpy(), *grid(qparams)], qparams, **layout(qparams))


def requantize(q, qparams):
    x = run("DequantizeLinear", operand(q), TensorProto.FLOAT, **layout(q.qparams))
    return quantize(torch.tensor(x), qparams)


def add(a, b, qparams):
    arrays = [*operand(a), *operand(b), *grid(qparams)]
    return codes("QLinearAdd", arrays, qparams, domain=MICROSOFT)


def mul(a, b, qparams):
    arrays = [*operand(a), *operand(b), *grid(qparams)]
    return codes("QLinearMul", arrays, qparams, domain=MICROSOFT)


def cat(tensors, dim, qparams):
    arrays = grid(qparams) + [array for q in tensors for array in operand(q)]
    return codes("QLinearConcat", arrays, qparams, fed=2, domain=MICROSOFT, axis=dim)


def linear(x, weight, bias, qparams, *, worker=NATIVE):
    """QLinearMatMul has no bias. A layer with one becomes QGemm."""
    w, *weight_grid = operand(weight)
    arrays = [*operand(x), np.ascontiguousarray(w.T), *weight_grid]
    if bias is None:
        return codes("QLinearMatMul", arrays + grid(qparams), qparams, worker=worker)
    arrays += [bias.codes.numpy(), *grid(qparams)]
    return codes("QGemm", arrays, qparams, domain=MICROSOFT, worker=worker)


def conv2d(
    x,
    weight,
    bias,
    qparams,
    *,
    stride=(1, 1),
    padding=(0, 0),
    dilation=(1, 1),
    groups=1,
    worker=NATIVE,
):
    arrays = [*operand(x), *operand(weight), *grid(qparams)]
    arrays += [] if bias is None else [bias.codes.numpy()]
    geometry = {"strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}
    return codes("QLinearConv", arrays, qparams, worker=worker, **geometry)
