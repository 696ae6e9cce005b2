"""qlab's model against outputs that were recorded from a compiled TVM 0.19."""

import json
from pathlib import Path

import pytest
import torch

from qlab import QParams, QTensor
from qlab.engines import tvm

RECORDED = json.loads(Path(__file__).with_name("tvm_qnn_vectors.json").read_text())["cases"]
INTEGER_CASES = [case for case in RECORDED if case["compute_dtype"] == "int64"]
OPS = {"add": tvm.add, "subtract": tvm.sub, "multiply": tvm.mul, "requantize": tvm.requantize}


def tensor(record, key):
    scale, zero_point = record["scale"], record["zero_point"]
    axis = record["axis"] if isinstance(scale, list) or isinstance(zero_point, list) else None
    qparams = QParams(scale, zero_point, record["dtype"], axis=axis)
    return QTensor(torch.tensor(record[key]).reshape(record["shape"]), qparams)


def test_no_case_is_left_out_but_those_in_float32():
    assert len(INTEGER_CASES) == 54
    assert [c["compute_dtype"] for c in RECORDED if c not in INTEGER_CASES] == ["float32"] * 8


@pytest.mark.parametrize("case", INTEGER_CASES, ids=lambda case: case["name"])
def test_every_code_is_tvm_s(case):
    inputs, wanted = [tensor(each, "data") for each in case["inputs"]], case["output"]
    wanted = tensor(wanted, "expected")
    assert OPS[case["op"]](*inputs, wanted.qparams, rounding=case["rounding"].lower()) == wanted


def test_axes_that_tvm_mishandles_get_the_value_that_is_meant():
    rows = QTensor([[1, 1], [1, 1]], QParams([1.0, 2.0], 0, "int8", axis=0))
    columns = QTensor([1, 1], QParams([4.0, 8.0], 0, "int8", axis=0))
    output = QParams(1.0, 0, "int8")
    assert tvm.add(rows, columns, output).codes.tolist() == [[5, 9], [6, 10]]
    assert tvm.mul(rows, columns, output).codes.tolist() == [[4, 8], [8, 16]]
