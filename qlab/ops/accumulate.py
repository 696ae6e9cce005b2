"""The int32 accumulator of a matrix product or a convolution: Σ(q_x − z_x)(q_w − z_w).

The sums run in float64, but nothing is rounded: every product and partial sum is a whole
number below 2^53, and float64 holds all of those. torch's int64 product gives the same
integers far more slowly, because the tuned matrix routines are written for floats.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from qlab.core.inputs import first_value
from qlab.core.inttype import IntType
from qlab.core.qtensor import QTensor
from qlab.ops.operands import check_conv2d, check_linear, check_matmul
from qlab.ops.rescale import steps_of
from qlab.ops.windows import Pair, as_pair, check_window_fits, convolve, margins, window_span

INT32 = IntType(32, signed=True)


def matmul_accumulator(a: QTensor, b: QTensor) -> Tensor:
    """Σ d_a · d_b for a @ b, in int64."""
    check_matmul(a, b)
    check_exact(a, b, depth=a.shape[-1])
    return as_accumulator(steps_of(a) @ steps_of(b))


def linear_accumulator(x: QTensor, weight: QTensor) -> Tensor:
    """Σ d_x · d_w for an (out, in) weight, in int64."""
    check_linear(x, weight)
    check_exact(x, weight, depth=x.shape[-1])
    return as_accumulator(steps_of(x) @ steps_of(weight).T)


def conv2d_accumulator(
    x: QTensor,
    weight: QTensor,
    *,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Σ d_x · d_w over each window, in int64."""
    check_conv2d(x, weight, groups)
    check_exact(x, weight, depth=math.prod(weight.shape[1:]))
    stride, dilation = as_pair(stride, "stride"), as_pair(dilation, "dilation")
    span = window_span(weight.shape[2:], dilation)
    around = margins(padding, span, stride)
    check_window_fits(x, span, around)
    dtype = exact_float(x, weight)
    # z is subtracted first, so a border of 0 steps is a border of the code z: the value 0.0.
    padded = functional.pad(steps_of(x, dtype), around)
    return as_accumulator(convolve(padded, steps_of(weight, dtype), stride, dilation, groups))


def as_accumulator(sums: Tensor) -> Tensor:
    """Whole numbers as int64, once it is known that an engine's int32 would hold them."""
    if not fits_int32(sums):
        raise OverflowError(
            f"The accumulator reaches {first_value(sums, past_int32(sums))}, but int32 runs from "
            f"{INT32.qmin} to {INT32.qmax}, and an engine would wrap around. Use fewer bits or "
            "wider scales for the inputs, or cut the sum into shorter ones."
        )
    return sums.long()


def fits_int32(values: Tensor) -> bool:
    return not values.numel() or not past_int32(torch.stack(values.aminmax())).any()


def past_int32(values: Tensor) -> Tensor:
    return (values < INT32.qmin) | (values > INT32.qmax)


def exact_float(x: QTensor, weight: QTensor) -> torch.dtype:
    """float32, which is twice as quick, if no filter's sum can leave its whole numbers: ±2^24."""
    if max(x.qparams.dtype.bits, weight.qparams.dtype.bits) > 8:
        return torch.float64
    heaviest_filter = int(steps_of(weight, torch.float32).abs_().sum((1, 2, 3)).max())
    return torch.float32 if most_steps(x) * heaviest_filter < 2**24 else torch.float64


def check_exact(a: QTensor, b: QTensor, depth: int) -> None:
    """Refuse a sum that could pass 2^53 on its way, even if it were to end up small."""
    if depth * most_steps(a) * most_steps(b) > 2**53:
        raise OverflowError(
            f"A sum of {depth} products of up to {most_steps(a)} × {most_steps(b)} is far past "
            "what an int32 accumulator is for. Requantize the inputs to fewer bits."
        )


def most_steps(q: QTensor) -> int:
    """A bound on |q − z|."""
    if not q.codes.numel():
        return 0
    (lowest, highest), z = q.codes.aminmax(), q.qparams.zero_point
    return max(int(highest) - int(z.min()), int(z.max()) - int(lowest))
