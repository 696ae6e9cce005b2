import pytest
import torch

from qlab import QParams, QTensor
from qlab.engines import Unsupported, compare, onnxruntime, trace
from qlab.engines.comparison import ENGINES
from qlab.engines.steps import RECORD
from tests.engines import cases

UNIT = QParams(1.0, 0, "int8")
QUARTERS = QTensor([-6, 4, 5, 10], QParams(0.25, 0, "int8"))  # −1.5, 1, 1.25, 2.5


def test_compare_shows_how_often_and_where():
    comparison = compare("requantize", QUARTERS, UNIT)
    assert {name: q.codes.tolist() for name, q in comparison.results.items()} == {
        "qlab": [-2, 1, 1, 2],
        "pytorch": [-2, 1, 1, 2],
        "onnxruntime": [-2, 1, 1, 2],
        "litert": [-2, 1, 2, 3],
        "tvm": [-1, 1, 1, 3],
    }
    assert comparison.difference("litert", "tvm").tolist() == [-1, 0, 1, 0]
    lines = [" ".join(line.split()) for line in repr(comparison).splitlines()]
    assert "onnxruntime litert 2 50% 1 [2] 1 and 2" in lines
    assert "qlab pytorch 0" in lines
    assert "<td>1 and 2</td>" in comparison._repr_html_()


def test_compare_reports_refusals():
    comparison = compare("sub", QUARTERS, QUARTERS)
    assert list(comparison.refusals) == ["pytorch", "onnxruntime"]
    assert "no measured sub for PyTorch" in repr(comparison)
    assert "no measured sub for PyTorch" in comparison._repr_html_()
    with pytest.raises(Unsupported, match="PyTorch"):
        comparison.difference("qlab", "pytorch")
    with pytest.raises(ValueError, match="'onnx' is unknown"):
        comparison.difference("qlab", "onnx")


def test_compare_puts_every_cat_on_one_grid():
    comparison = compare("cat", iter([QUARTERS, QTensor([100], UNIT)]))
    assert list(comparison.results) == ["qlab", "pytorch", "onnxruntime"]
    assert len({q.qparams for q in comparison.results.values()}) == 1


@pytest.mark.parametrize("codes", [3, []])
def test_compare_shows_a_single_number_and_an_empty_tensor(codes):
    q = QTensor(codes, QParams(0.5, 0, "int8"))
    assert repr(compare("add", q, q, UNIT)).startswith(f"add, {q.codes.numel()} outputs")


def test_compare_does_not_hide_a_caller_s_mistake():
    with pytest.raises(ValueError, match="op = 'div' is unknown"):
        compare("div", QUARTERS, QUARTERS)
    with pytest.raises(ValueError, match="don't broadcast"):
        compare("add", QUARTERS, QTensor([1, 2], UNIT))


def test_a_trace_worked_by_hand():
    x = QTensor([[[9, 4]]], QParams(0.5, 2, "int8"))
    weight = QTensor([[[[1]]], [[[-70]]]], QParams([1.0, 0.75], 0, "int8", axis=0))
    followed = trace(
        "litert", "conv2d", x, weight, [0, -1.5], QParams(1.0, 60, "int8"), index=(1, 0, 0)
    )
    # acc = 7 · −70, and the bias is −4 steps of 0.375. That multiplier is 0.75 / 2.
    m = 3 * 2**29
    values = [[9], 2, [-70], 0, -490, -4, -494, 0.375, m, 1, -494 * m, -370, -185, -125, -125]
    assert [value.tolist() for _, value in followed.steps] == values
    assert followed.code == -125
    assert f"<td>{-494 * m}</td>" in followed._repr_html_()


TRACED = [(engine, "add", {}) for engine in ENGINES] + [
    ("litert", "sub", {}),
    ("tvm", "sub", {"rounding": "tonearest"}),
    ("pytorch", "add", {"tail": True, "fused": True}),
]
for op in ("linear", "conv2d"):
    TRACED += [(engine, op, {}) for engine in ("pytorch", "onnxruntime", "litert")]
    TRACED += [("pytorch", op, {"backend": backend}) for backend in ("qnnpack", "onednn")]
    TRACED += [("onnxruntime", op, {"saturate": True})]


@pytest.mark.parametrize(("engine", "op", "extra"), TRACED, ids=str)
def test_a_trace_starts_at_the_operands_and_ends_at_the_result(engine, op, extra):
    for seed in range(12):
        draw = cases.Draw(seed)
        arguments, options = getattr(cases, op, cases.broadcast)(draw)
        result = getattr(ENGINES[engine], op)(*arguments, **options, **extra).codes
        at = tuple(int(draw.integers(-n, n - 1)) for n in result.shape)
        followed = trace(engine, op, *arguments, index=at, **options, **extra)
        assert followed.steps[-1][1] == followed.code == result[at]
        assert len(repr(followed).splitlines()) == 1 + len(followed.steps)
        steps = {name.split()[0]: value.long() for name, value in reversed(followed.steps)}
        if op in ("add", "sub"):
            a, b = torch.broadcast_tensors(arguments[0].codes, arguments[1].codes)
            assert (steps["q_a"], steps["q_b"]) == (a[at], b[at])
        else:
            assert ((steps["q_x"] - steps["z_x"]) * (steps["q_w"] - steps["z_w"])).sum() == steps[
                "acc"
            ]


def test_a_trace_runs_the_engine_s_own_code(monkeypatch):
    arguments = "onnxruntime", "add", QUARTERS, QTensor([0], UNIT), UNIT
    assert trace(*arguments, index=3).code == 2
    monkeypatch.setattr(onnxruntime, "even", torch.ceil)
    assert trace(*arguments, index=3).steps[-1][1] == 3


def test_a_trace_takes_the_index_that_compare_finds():
    (at, *_) = compare("add", QUARTERS, QUARTERS, UNIT).difference("tvm", "qlab").nonzero()
    assert trace("tvm", "add", QUARTERS, QUARTERS, UNIT, index=at).code == -2


@pytest.mark.parametrize("index", [4, -5, (0, 0), (), 1.5, "0"])
def test_an_index_outside_the_output(index):
    with pytest.raises(ValueError, match=r"has shape \(4,\)"):
        trace("tvm", "add", QUARTERS, QUARTERS, index=index)


def test_a_failed_trace_stops_recording():
    with pytest.raises(Unsupported):
        trace("tvm", "linear", QUARTERS, QUARTERS)
    assert RECORD.get() is None
    with pytest.raises(ValueError, match="engine = 'tflite' is unknown"):
        trace("tflite", "add", QUARTERS, QUARTERS)
