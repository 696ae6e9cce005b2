"""One-op models run by LiteRT's reference kernels, called as qlab.engines.litert is."""

import flatbuffers
import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema

from qlab import QParams, QTensor
from tests.engines.real.worker import Worker, run_tflite

WORKER = Worker()


def made(kind, **fields):
    thing = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(thing).keys()
    vars(thing).update(fields)
    return thing


def described(array, qparams, buffer):
    kind = getattr(schema.TensorType, array.dtype.name.upper())
    tensor = made("Tensor", shape=list(array.shape), type=kind, buffer=buffer)
    if qparams is not None:
        s, z = qparams.scale.flatten().tolist(), qparams.zero_point.flatten().tolist()
        axis = qparams.axis or 0
        tensor.quantization = made(
            "QuantizationParameters", scale=s, zeroPoint=z, quantizedDimension=axis
        )
    return tensor


def run(op, inputs, qparams, *, constants=(), options=None, **settings):
    """Inputs and constants are pairs of a tensor and its qparams."""
    pairs = [(each.contiguous().numpy(), grid) for each, grid in [*inputs, *constants]]
    fed, count = len(inputs), len(pairs)
    buffers, tensors = [made("Buffer")], []  # Buffer 0 is empty, for tensors with no data.
    for i, (array, grid) in enumerate(pairs):
        if i >= fed:
            buffers.append(made("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        tensors.append(described(array, grid, len(buffers) - 1))
    # The kernel works out the output's shape.
    tensors.append(described(torch.zeros(1, dtype=qparams.dtype.storage).numpy(), qparams, 0))
    operator = made("Operator", inputs=list(range(count)), outputs=[count])
    if options:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
        operator.builtinOptions = made(options, **settings)
    ends = {"inputs": list(range(fed)), "outputs": [count]}
    graph = made("SubGraph", tensors=tensors, operators=[operator], **ends)
    number = getattr(schema.BuiltinOperator, op)
    code = made("OperatorCode", builtinCode=number, deprecatedBuiltinCode=number)
    model = made("Model", version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    arrays = [array for array, _ in pairs[:fed]]
    return QTensor(WORKER.call(run_tflite, bytes(builder.Output()), arrays), qparams)


def pairs(*tensors):
    return [(q.codes, q.qparams) for q in tensors if q is not None]


def quantize(x, qparams):
    return run("QUANTIZE", [(x, None)], qparams)


def requantize(q, qparams):
    return run("QUANTIZE", pairs(q), qparams)


def add(a, b, qparams, *, relu=False):
    activation = schema.ActivationFunctionType.RELU if relu else schema.ActivationFunctionType.NONE
    return run(
        "ADD", pairs(a, b), qparams, options="AddOptions", fusedActivationFunction=activation
    )


def sub(a, b, qparams):
    return run("SUB", pairs(a, b), qparams, options="SubOptions")


def mul(a, b, qparams):
    return run("MUL", pairs(a, b), qparams, options="MulOptions")


def cat(tensors, dim, qparams):
    return run("CONCATENATION", pairs(*tensors), qparams, options="ConcatenationOptions", axis=dim)


def linear(x, weight, bias, qparams):
    settings = {"options": "FullyConnectedOptions", "keepNumDims": True}
    return run("FULLY_CONNECTED", pairs(x), qparams, constants=pairs(weight, bias), **settings)


def conv2d(x, weight, bias, qparams, *, stride=(1, 1), padding=(0, 0), dilation=(1, 1), groups=1):
    """LiteRT puts channels last, reads the groups off the shapes, and pads in an op of its own."""
    sides = (padding[1], padding[1], padding[0], padding[0])
    padded = torch.nn.functional.pad(x.codes, sides, value=int(x.qparams.zero_point))
    if bias is None:  # The kernel insists on one.
        scale = x.qparams.scale * weight.qparams.scale
        bias = QTensor([0] * weight.shape[0], QParams(scale, 0, "int32", axis=weight.qparams.axis))
    out = run(
        "CONV_2D",
        [(padded.movedim(1, -1), x.qparams)],
        qparams,
        constants=[(weight.codes.movedim(1, -1), weight.qparams), *pairs(bias)],
        options="Conv2DOptions",
        padding=schema.Padding.VALID,
        strideH=stride[0],
        strideW=stride[1],
        dilationHFactor=dilation[0],
        dilationWFactor=dilation[1],
    )
    return QTensor(out.codes.movedim(-1, 1), qparams)
