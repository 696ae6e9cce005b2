"""The onnx package's own test cases for its quantization operators."""

import re
import warnings

import numpy as np
import pytest
import torch

import qlab
from qlab import QParams, QTensor
from qlab.engines import onnxruntime
from tests.needs import need_module

FLOAT_FORMATS = "e4m3|e5m2|float4|float6|float8"


@pytest.fixture(scope="module")
def conformance_cases():
    loader = need_module("onnx.backend.test.loader")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It builds every operator's cases, and some overflow.
        cases = loader.load_model_tests(kind="node")
    return [case for case in cases if len(case.model.graph.node) == 1]


def array(value):
    from onnx import TensorProto, numpy_helper

    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def grid(scale, zero_point, axis=1, block_size=None):
    layout = (
        {"axis": axis, "block_size": block_size} if np.size(scale) * zero_point.size > 1 else {}
    )
    return QParams(scale, zero_point.astype(int), zero_point.dtype.name, **layout)


def tensor(codes, scale, zero_point=None, **layout):
    zero_point = np.zeros((), codes.dtype) if zero_point is None else zero_point
    return QTensor(codes.astype(int), grid(scale, zero_point, **layout))


def quantize_linear(x, scale, zero_point=None, *, output_dtype=None, **layout):
    from onnx.helper import tensor_dtype_to_np_dtype

    if zero_point is None:
        zero_point = np.zeros((), tensor_dtype_to_np_dtype(output_dtype))
    return [onnxruntime.quantize(x, grid(scale, zero_point, **layout)).codes]


def dequantize_linear(*inputs, **layout):
    return [tensor(*inputs, **layout).dequantize()]


def dynamic_quantize_linear(x):
    qparams = qlab.choose_qparams(x, "uint8")
    return [onnxruntime.quantize(x, qparams).codes, qparams.scale, qparams.zero_point]


def qlinear_matmul(a, s_a, z_a, b, s_b, z_b, s_o, z_o):
    if a.ndim == 3:
        pairs = zip(a, b, strict=True)
        return [
            torch.stack([qlinear_matmul(x, s_a, z_a, w, s_b, z_b, s_o, z_o)[0] for x, w in pairs])
        ]
    x, weight = tensor(a, s_a, z_a), tensor(b.T, s_b, z_b)
    return [onnxruntime.linear(x, weight, None, grid(s_o, z_o)).codes]


def qlinear_conv(x, s_x, z_x, w, s_w, z_w, s_o, z_o):
    x, weight = tensor(x, s_x, z_x), tensor(w, s_w, z_w, axis=0)
    return [onnxruntime.conv2d(x, weight, None, grid(s_o, z_o)).codes]


def matmul_integer(a, b, z_a, z_b):
    return [onnxruntime.linear(tensor(a, 1, z_a), tensor(b.T, 1, z_b)).codes]


def conv_integer(x, w, z_x, z_w=None, *, pads=(0, 0)):
    x, weight = tensor(x, 1, z_x), tensor(w, 1, z_w, axis=0)
    return [onnxruntime.conv2d(x, weight, padding=pads[:2]).codes]


# Each operator's counterpart, and how many of its cases are in scope in onnx 1.24.
OPERATORS = {
    "QuantizeLinear": (quantize_linear, 10),
    "DequantizeLinear": (dequantize_linear, 9),
    "DynamicQuantizeLinear": (dynamic_quantize_linear, 3),
    "QLinearMatMul": (qlinear_matmul, 8),
    "QLinearConv": (qlinear_conv, 1),
    "MatMulInteger": (matmul_integer, 1),
    "ConvInteger": (conv_integer, 2),
}


def in_scope(case):
    # For data that is all zero any scale will do, and qlab's differs from ONNX's.
    return not re.search(f"{FLOAT_FORMATS}|zero_input", case.name)


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_integer_case_of(operator, conformance_cases):
    import onnx

    counterpart, count = OPERATORS[operator]
    cases = [c for c in conformance_cases if c.model.graph.node[0].op_type == operator]
    cases = list(filter(in_scope, cases))
    failed = []
    for case in cases:
        (node,), ((inputs, outputs),) = case.model.graph.node, case.data_sets
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        try:
            results = counterpart(*map(array, inputs), **attributes)
            assert [r.tolist() for r in results] == [array(o).tolist() for o in outputs]
        except Exception as error:
            failed.append(f"{case.name}: {error!r}")
    if not onnx.__version__.startswith("1.24.") and (failed or len(cases) != count):
        pytest.xfail(f"onnx {onnx.__version__} has other cases. Not met: {failed}")
    assert (len(cases), failed) == (count, [])
