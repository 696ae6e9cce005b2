"""PyTorch's own quantized kernels, called as qlab.engines.pytorch is."""

import warnings
from contextlib import contextmanager

import torch

from qlab import QTensor

TYPES = {torch.int8: "qint8", torch.uint8: "quint8", torch.int32: "qint32"}


@contextmanager
def using(backend="x86"):
    before = torch.backends.quantized.engine
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*deprecated|All inputs of this cat")
        if backend in torch.backends.quantized.supported_engines:
            torch.backends.quantized.engine = backend
        try:
            yield
        finally:
            torch.backends.quantized.engine = before


def grid(qparams):
    return float(qparams.scale), int(qparams.zero_point)


def quantize(x, qparams):
    dtype = getattr(torch, TYPES[qparams.dtype.storage])
    with using():
        if qparams.axis is None:
            return QTensor.from_torch(torch.quantize_per_tensor(x, *grid(qparams), dtype))
        layout = qparams.scale.double(), qparams.zero_point, qparams.axis
        return QTensor.from_torch(torch.quantize_per_channel(x, *layout, dtype))


def requantize(q, qparams):
    return quantize(q.to_torch().dequantize(), qparams)


def add(a, b, qparams):
    with using():
        out = torch.ops.quantized.add(a.to_torch(), b.to_torch(), *grid(qparams))
    return QTensor.from_torch(out)


def mul(a, b, qparams):
    with using():
        out = torch.ops.quantized.mul(a.to_torch(), b.to_torch(), *grid(qparams))
    return QTensor.from_torch(out)


def cat(tensors, dim=0, qparams=None):
    tensors = [q.to_torch() for q in tensors]
    with using():
        if qparams is None:
            return QTensor.from_torch(torch.cat(tensors, dim))
        return QTensor.from_torch(torch.ops.quantized.cat(tensors, dim, *grid(qparams)))


def linear(x, weight, bias, qparams, *, backend="x86"):
    with using(backend):
        packed = torch.ops.quantized.linear_prepack(weight.to_torch(), bias)
        out = torch.ops.quantized.linear(x.to_torch(), packed, *grid(qparams))
    return QTensor.from_torch(out)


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
    backend="x86",
):
    with using(backend):
        geometry = stride, padding, dilation, groups
        packed = torch.ops.quantized.conv2d_prepack(weight.to_torch(), bias, *geometry)
        out = torch.ops.quantized.conv2d(x.to_torch(), packed, *grid(qparams))
    return QTensor.from_torch(out)
