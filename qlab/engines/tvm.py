"""The QNN ops of TVM 0.19, which rescale each input in fixed point, with one rounding.

`once(v, r)` is `multiply_once` of fixed_point.py, with r in float64. Its ties go "upward",
or with rounding="tonearest" away from zero. Inputs may be per-channel on any axes. Where
TVM refuses or mishandles a mix of axes, these give the value that its formula means.
"""

import torch
from torch import Tensor

from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.engines import limits
from qlab.engines.codes import plus_zero_point, steps_in
from qlab.engines.fixed_point import multiply_once, shift_away, shift_upward
from qlab.engines.steps import note
from qlab.ops.elementwise import Operation
from qlab.ops.rescale import check_quantized, scale_of

__all__ = ["add", "cat", "conv2d", "linear", "mul", "quantize", "requantize", "sub"]

NAME = "TVM"
ROUNDINGS = {"upward": shift_upward, "tonearest": shift_away}

quantize = limits.missing(NAME, "quantize")
cat = limits.missing(NAME, "cat")
linear = limits.missing(NAME, "linear")
conv2d = limits.missing(NAME, "conv2d")


def requantize(q: QTensor, qparams: QParams, *, rounding: str = "upward") -> QTensor:
    """once(d, s / s_o) + z_o.

    >>> q, grid = QTensor([-6, 5, 6], QParams(1.0, 0, "int8")), QParams(4.0, 0, "int8")
    >>> [requantize(q, grid, rounding=way).codes.tolist() for way in ("upward", "tonearest")]
    [[-1, 1, 2], [-2, 1, 2]]
    """
    check_quantized(q, "q")
    return plus_zero_point(output_steps(q, "q", qparams, rounding), qparams)


def add(
    a: QTensor, b: QTensor, qparams: QParams | None = None, *, rounding: str = "upward"
) -> QTensor:
    """once(d_a, s_a / s_o) + once(d_b, s_b / s_o) + z_o. Each is rounded alone: 0.5 + 0.5 = 2.

    >>> half = QTensor([1], QParams(0.5, 0, "int8"))
    >>> add(half, half, QParams(1.0, 0, "int8")).codes.tolist()
    [2]
    """
    return on_the_output_grid(torch.add, a, b, qparams, rounding)


def sub(
    a: QTensor, b: QTensor, qparams: QParams | None = None, *, rounding: str = "upward"
) -> QTensor:
    """once(d_a, s_a / s_o) − once(d_b, s_b / s_o) + z_o.

    >>> grid = QParams(0.25, 0, "int8")
    >>> sub(QTensor([2], grid), QTensor([1], grid), QParams(1.0, 0, "int8")).codes.tolist()
    [1]
    """
    return on_the_output_grid(torch.sub, a, b, qparams, rounding)


def mul(
    a: QTensor, b: QTensor, qparams: QParams | None = None, *, rounding: str = "upward"
) -> QTensor:
    """once(d_a · d_b, s_a · s_b / s_o) + z_o, with s_a · s_b rounded to float32.

    >>> five = QTensor([5], QParams(1.0, 0, "int8"))
    >>> mul(five, five, QParams(2.0, 0, "int8")).codes.tolist()
    [13]
    """
    qparams = limits.pair_output(torch.mul, a, b, qparams)
    limits.need_no_groups(NAME, "a", a.qparams)
    limits.need_no_groups(NAME, "b", b.qparams)
    scale = (scale_of(a) * scale_of(b)).float().double()
    return plus_zero_point(rescale(steps_in(a) * steps_in(b), scale, qparams, rounding), qparams)


def on_the_output_grid(
    op: Operation, a: QTensor, b: QTensor, qparams: QParams | None, rounding: str
) -> QTensor:
    qparams = limits.pair_output(op, a, b, qparams)
    total = op(output_steps(a, "a", qparams, rounding), output_steps(b, "b", qparams, rounding))
    return plus_zero_point(note("a and b combined", total), qparams)


def output_steps(q: QTensor, name: str, qparams: QParams, rounding: str) -> Tensor:
    limits.need_no_groups(NAME, name, q.qparams)
    return rescale(steps_in(q, name), scale_of(q), qparams, rounding)


def rescale(steps: Tensor, scale: Tensor, qparams: QParams, rounding: str) -> Tensor:
    limits.check_option("rounding", rounding, ROUNDINGS)
    limits.need_per_tensor(NAME, "the output", qparams)
    return multiply_once(steps, scale / qparams.scale, ROUNDINGS[rounding])
