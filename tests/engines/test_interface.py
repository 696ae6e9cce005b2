"""What holds for all four engines: qlab's arguments, plain refusals, and inputs left alone."""

import copy
import inspect
import subprocess
import sys

import pytest
import torch

import qlab
from qlab import IntType, QParams, QTensor
from qlab.engines import Unsupported, litert, onnxruntime, pytorch, tvm
from qlab.engines.comparison import ENGINES, OPS
from tests.engines import cases

MISSING = [("pytorch", "sub"), ("onnxruntime", "sub")]
MISSING += [("tvm", op) for op in ("quantize", "cat", "linear", "conv2d")]
PRESENT = [(engine, op) for engine in ENGINES for op in OPS if (engine, op) not in MISSING]
LAYER_ENGINES = [pytorch, onnxruntime, litert]

INT8 = QParams(0.5, 0, "int8")
SQUARE = QTensor([[1, 2], [3, 4]], INT8)
ROWS = QTensor(SQUARE.codes, QParams([0.5, 0.25], 0, "int8", axis=0))
GROUPS = QTensor(SQUARE.codes, QParams([[0.5], [0.25]], 0, "int8", axis=1, block_size=2))
UNSIGNED = QTensor(SQUARE.codes, QParams(0.5, 0, "uint8"))
WIDE = QTensor(SQUARE.codes, QParams(0.5, 0, "int16"))


def case_of(op, seed=0):
    if op == "cat":
        return cases.cat(cases.Draw(seed), ["uint8"])
    return getattr(cases, op, cases.all_pairs)(cases.Draw(seed))


@pytest.mark.parametrize(("engine", "op"), PRESENT)
def test_the_arguments_are_qlab_s_and_any_more_are_keywords(engine, op):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    own, theirs = parameters(getattr(qlab, op)), parameters(getattr(ENGINES[engine], op))
    assert theirs[: len(own)] == own
    assert all(kind is inspect.Parameter.KEYWORD_ONLY for _, kind, _ in theirs[len(own) :])


@pytest.mark.parametrize(("engine", "op"), PRESENT)
def test_within_one_code_of_qlab_and_no_input_changed(engine, op):
    arguments, options = case_of(op)
    before = copy.deepcopy(arguments)
    result = getattr(ENGINES[engine], op)(*arguments, **options)
    own = getattr(qlab, op)(*arguments, **options)
    assert result.qparams == own.qparams
    assert (result.codes.long() - own.codes.long()).abs().max() <= 1
    for now, then in zip(arguments, before, strict=True):
        assert now.equal(then) if isinstance(now, torch.Tensor) else now == then


@pytest.mark.parametrize(("engine", "op"), MISSING)
def test_a_missing_op_says_what_to_use(engine, op):
    with pytest.raises(Unsupported, match=f"{ENGINES[engine].NAME}. Use qlab.{op}"):
        getattr(ENGINES[engine], op)(SQUARE, SQUARE)


@pytest.mark.parametrize("engine", ENGINES.values())
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_single_numbers_and_empty_tensors(engine, shape):
    two = QTensor(torch.full(shape, 2), INT8)
    for op, code in (("add", 4), ("mul", 2)):
        assert getattr(engine, op)(two, two, INT8) == QTensor(torch.full(shape, code), INT8)


@pytest.mark.parametrize("engine", ENGINES.values())
def test_default_qparams_are_qlab_s(engine):
    assert engine.add(SQUARE, SQUARE).qparams == qlab.add(SQUARE, SQUARE).qparams


@pytest.mark.parametrize("engine", LAYER_ENGINES)
@pytest.mark.parametrize("op", ["linear", "conv2d"])
def test_layers(engine, op):
    for seed in range(6):
        (x, weight, bias, output), options = case_of(op, seed)
        run = getattr(engine, op)
        assert run(x, weight, bias, **options) == getattr(qlab, op)(x, weight, bias, **options)
        whole = run(x, weight, bias, output, **options).codes
        unbatched = QTensor(x.codes[1], x.qparams)
        assert run(unbatched, weight, bias, output, **options).codes.equal(whole[1])
        signed = QParams(x.qparams.scale, x.qparams.zero_point - 128, "int8")
        shifted = QTensor(x.codes.long() - 128, signed)
        assert run(shifted, weight, bias, output, **options).codes.equal(whole)


@pytest.mark.parametrize("engine", LAYER_ENGINES)
def test_infinities_clip_and_nan_is_refused(engine):
    assert engine.quantize([torch.inf, 1e20, -torch.inf], INT8).codes.tolist() == [127, 127, -128]
    with pytest.raises(ValueError, match="1 NaN"):
        engine.quantize([torch.nan], INT8)


@pytest.mark.parametrize("engine", [pytorch, onnxruntime])
@pytest.mark.parametrize(
    ("x_type", "w_type", "differs"),
    [("uint8", "int8", True), ("uint7", "int8", False), ("uint8", "int7", False)],
)
def test_seven_bits_on_either_side_prevent_saturation(engine, x_type, w_type, differs):
    x_grid, w_grid = QParams(1.0, 0, x_type), QParams(1.0, 0, w_type)
    x = QTensor([x_grid.dtype.qmax] * 2, x_grid)
    weight = QTensor([[w_grid.dtype.qmin] * 2, [w_grid.dtype.qmax] * 2], w_grid)
    wanted = [-32768, 32767] if differs else qlab.linear(x, weight).codes.tolist()
    assert engine.linear(x, weight, saturate=True).codes.tolist() == wanted


@pytest.mark.parametrize("engine", ENGINES.values())
def test_a_narrow_type_is_a_tighter_clamp(engine):
    relu6 = QParams(0.5, -3, IntType(8, signed=True, qmin=-3, qmax=9))
    assert engine.requantize(QTensor([-9, 1, 99], INT8), relu6).codes.tolist() == [-3, -2, 9]


HUGE = QTensor([127, -128], QParams(3e38, 0, "int8"))
REFUSED = {
    "a has scales along axis 0": lambda: pytorch.add(ROWS, SQUARE),
    "b has scales along axis 0": lambda: litert.mul(SQUARE, ROWS),
    "the output has scales along axis 0": lambda: tvm.add(SQUARE, SQUARE, ROWS.qparams),
    "a is int8, b is uint8": lambda: onnxruntime.add(SQUARE, UNSIGNED),
    "a is int16": lambda: litert.add(WIDE, WIDE),
    "weight is int16": lambda: onnxruntime.linear(SQUARE, WIDE, None, INT8),
    "x has scales along axis 0": lambda: pytorch.linear(ROWS, SQUARE, None, INT8),
    "the output is int32": lambda: onnxruntime.quantize([1.0], QParams(1.0, 0, "int32")),
    "the output has groups of 2": lambda: pytorch.quantize(SQUARE.codes, GROUPS.qparams),
    "b has groups of 2": lambda: tvm.mul(SQUARE, GROUPS, INT8),
    r"tensors\[1\] has scales": lambda: onnxruntime.cat([SQUARE, ROWS], 0, INT8),
    "weights are int8 with z = 0": lambda: litert.linear(SQUARE, UNSIGNED, None, INT8),
    "unsigned x and a signed weight": lambda: pytorch.linear(SQUARE, SQUARE, saturate=True),
    "'qnnpack'": lambda: pytorch.linear(UNSIGNED, SQUARE, backend="qnnpack", saturate=True),
    "gives NaN": lambda: pytorch.add(HUGE, QTensor([-128, 127], HUGE.qparams), INT8),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_an_engine_has_no_kernel_for(reason):
    with pytest.raises(Unsupported, match=reason):
        REFUSED[reason]()


MISTAKEN = {
    "rounding = 'up' is unknown": lambda: tvm.add(SQUARE, SQUARE, rounding="up"),
    "backend = 'cuda' is unknown": lambda: pytorch.linear(SQUARE, SQUARE, backend="cuda"),
    "b is of type Tensor": lambda: litert.add(SQUARE, SQUARE.codes),
    "q is of type list": lambda: tvm.requantize([1], INT8),
    "0.5 is not a QParams": lambda: onnxruntime.requantize(SQUARE, 0.5),
    "don't broadcast": lambda: pytorch.mul(SQUARE, QTensor([1, 2, 3], INT8)),
    "is empty": lambda: pytorch.cat([]),
    "no axis 2": lambda: litert.cat([SQUARE, SQUARE], 2),
    r"bias has shape \(3,\)": lambda: pytorch.linear(SQUARE, SQUARE, [1.0, 2.0, 3.0], INT8),
    "not that of images": lambda: onnxruntime.conv2d(SQUARE, SQUARE),
}


@pytest.mark.parametrize("reason", MISTAKEN)
def test_a_caller_s_mistake_is_not_blamed_on_the_engine(reason):
    with pytest.raises((TypeError, ValueError), match=reason) as caught:
        MISTAKEN[reason]()
    assert not isinstance(caught.value, Unsupported)


def test_a_bias_past_int32_is_refused_where_it_would_be_an_integer():
    x, weight = QTensor([1], QParams(0.01, 0, "uint8")), QTensor([[1]], QParams(1.2e-7, 0, "int8"))
    arguments = x, weight, [4.0], QParams(0.1, 0, "uint8")
    assert pytorch.linear(*arguments).codes.tolist() == [40]
    with pytest.raises(OverflowError, match="int32"):
        pytorch.linear(*arguments, backend="qnnpack")
    with pytest.raises(OverflowError, match="int32"):
        onnxruntime.linear(*arguments)


def test_no_engine_and_no_plotting_is_imported():
    banned = {"onnx", "onnxruntime", "ai_edge_litert", "tvm", "matplotlib", "ipywidgets"}
    program = f"import sys, qlab.engines; assert not {banned} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
