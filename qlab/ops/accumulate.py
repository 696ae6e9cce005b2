"""The int32 accumulator of a matrix product or a convolution: Σ(q_x − z_x)(q_w − z_w) + bias.

The sums run in float64, but nothing is rounded: every product and partial sum is a whole
number below 2^53, and float64 holds all of those. torch's int64 product gives the same
integers far more slowly, because the tuned matrix routines are written for floats.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from qlab.core.inputs import Values, as_floats, first_value
from qlab.core.inttype import IntType
from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.ops.operands import check_conv2d, check_linear, check_matmul
from qlab.ops.rescale import scale_of, steps_of
from qlab.ops.windows import Pair, as_pair, check_window_fits, convolve, margins, window_span

INT32 = IntType(32, signed=True)
Bias = Values | QTensor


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


def matmul_scale(a: QTensor, b: QTensor) -> Tensor:
    """s_a · s_b in float64, exactly, shaped to broadcast against the accumulator."""
    # With the summed axis cut down to one entry, @ pairs each row's scale with each column's.
    return scale_outside(a, "a", [-1]) @ scale_outside(b, "b", [max(len(b.shape) - 2, 0)])


def linear_scale(x: QTensor, weight: QTensor) -> Tensor:
    """s_x · s_w in float64, exactly, shaped to broadcast against the accumulator."""
    return scale_outside(x, "x", [-1]) @ scale_outside(weight, "weight", [1]).T


def conv2d_scale(x: QTensor, weight: QTensor, groups: int = 1) -> Tensor:
    """s_x · s_w in float64, exactly, shaped to broadcast against the accumulator."""
    s_x = scale_outside(x, "x", [-2, -1])
    if s_x.shape[-3] > 1:
        # A filter sums over its own group's channels only, so each group may have its own scale.
        by_group = s_x.unflatten(-3, (groups, -1))
        check_constant(by_group, -3, "x", len(x.shape) - 3)
        s_x = by_group.select(-3, 0)
        s_x = s_x.repeat_interleave(weight.shape[0] // groups, -3) if groups > 1 else s_x
    return s_x * scale_outside(weight, "weight", [1, 2, 3]).reshape(-1, 1, 1)


def scale_outside(q: QTensor, name: str, summed: Sequence[int]) -> Tensor:
    """The scale that moves outside a sum over these axes: Σ s · d = s · Σ d."""
    scale = scale_of(q)
    for axis in summed:
        check_constant(scale, axis, name, axis % len(q.shape))
        scale = scale.narrow(axis, 0, 1)
    return scale


def check_constant(scale: Tensor, along: int, name: str, axis: int) -> None:
    if (scale != scale.narrow(along, 0, 1)).any():
        raise ValueError(
            f"The scale of {name} changes along axis {axis}, which is summed over. Steps of "
            "different sizes can't be counted in one accumulator. Quantize it per tensor, or "
            "along an axis that the output keeps: axis=0 for the weight of a layer."
        )


def bias_codes(bias: Bias, scale: Tensor, channels: int, *, trailing_axes: int = 0) -> Tensor:
    """round(bias / (s_x · s_w)) in int64: the bias, counted in the accumulator's own steps.

    The result broadcasts against an accumulator with `trailing_axes` after its channels.
    """
    values, bias_scale = bias_parts(bias, channels)
    shape = (-1, *[1] * trailing_axes)
    values, bias_scale = values.reshape(shape), bias_scale.reshape(shape)
    codes = (values * bias_scale / scale).round()
    if isinstance(bias, QTensor):
        # float32 is as near as a QTensor can get to s_x · s_w: such codes are meant as they are.
        codes = torch.where(bias_scale == scale.float(), values, codes)
    if not fits_int32(codes):
        raise OverflowError(
            f"The bias does not fit in int32: in steps of s_x · s_w it is "
            f"{first_value(codes, past_int32(codes))}, and the limit is {INT32.qmax}. The scales "
            "are too fine for a bias this large. Give the weight a wider scale."
        )
    return codes.long()


def bias_parts(bias: Bias, channels: int) -> tuple[Tensor, Tensor]:
    """The bias as two float64 factors: its steps and their scale, or its values and 1."""
    if isinstance(bias, QParams):
        raise TypeError(f"bias = {bias} is a grid. Pass the output's grid as qparams=...")
    if str(getattr(bias, "dtype", "")).removeprefix("torch.") == "int32":
        raise TypeError(
            "bias holds bare int32 numbers, which could be codes or values. Pass values as "
            "floats, or codes as QTensor(codes, QParams(s_x * s_w, 0, 'int32'))."
        )
    if isinstance(bias, QTensor):
        values, scale = steps_of(bias), scale_of(bias)
    else:
        values = as_floats(bias, "bias").double()
        scale = values.new_ones(())
    if values.shape not in ((), (channels,)):
        raise ValueError(
            f"bias has shape {tuple(values.shape)}, but the weight has {channels} output "
            f"channels. Pass one value for each, in shape ({channels},)."
        )
    return values, scale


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
