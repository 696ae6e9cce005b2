import ast
import json
from pathlib import Path

import nbformat
import pytest
import torch

import qlab
from tests.needs import need_torch_quantized
from tests.notebooks.running import lesson_file, solved_text

RECORDED = json.loads((Path(__file__).parents[1] / "engines" / "tvm_qnn_vectors.json").read_text())
TVM_ADDS = [
    case
    for case in RECORDED["cases"]
    if (case["op"], case["rounding"], case["compute_dtype"]) == ("add", "UPWARD", "int64")
]


def function_from_the_lesson(name):
    cells = nbformat.read(lesson_file("08"), 4).cells
    (source,) = (cell.source for cell in cells if cell.source.startswith(f"def {name}("))
    namespace = {}
    exec(ast.unparse(ast.parse(source).body[0]), namespace)
    return namespace[name]


def recorded_tensor(entry):
    axis = entry["axis"] if isinstance(entry["scale"], list) else None
    qparams = qlab.QParams(entry["scale"], entry["zero_point"], entry["dtype"], axis=axis)
    codes = entry["data"] if "data" in entry else entry["expected"]
    return qlab.QTensor(torch.tensor(codes).reshape(entry["shape"]), qparams)


@pytest.mark.parametrize("case", TVM_ADDS, ids=lambda case: case["name"])
def test_the_tvm_style_add_gives_the_codes_recorded_from_tvm(case):
    a, b, out = map(recorded_tensor, [*case["inputs"], case["output"]])
    ours = function_from_the_lesson("tvm_style_add")(a, b, out.qparams)
    assert ours.tolist() == out.codes.tolist()


def test_pytorch_refuses_to_add_per_channel():
    need_torch_quantized()
    assert "PyTorch: Only per tensor quantization is supported in Add" in solved_text("08")


def test_real_activations_are_rounded_once():
    for name in ("add", "sub", "mul"):
        assert f"{name}: the worst error is 0.50 output steps" in solved_text("08")
