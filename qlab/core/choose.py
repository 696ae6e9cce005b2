"""From a range of values to the qparams whose grid covers it."""

import warnings

import torch
from torch import Tensor

from qlab.core.blocks import check_layout, gather
from qlab.core.inputs import Values, as_floats, first_index
from qlab.core.inttype import DType, IntType, as_int_type
from qlab.core.qparams import FLOAT32, QParams

# Data that is all zero has no width, but its grid still needs a step.
SMALLEST_SCALE = FLOAT32.eps


def choose_qparams(
    x: Values,
    dtype: DType = "int8",
    *,
    symmetric: bool = False,
    axis: int | None = None,
    block_size: int | None = None,
    clip: float = 1.0,
) -> QParams:
    """The grid that covers x from its lowest value to its highest, and holds zero.

        affine      s = (hi − lo) / (qmax − qmin)        z = qmin − round(lo / s)
        symmetric   s = max|x| / ((qmax − qmin) / 2)     z = the middle code

    For an (out, in) weight, axis=0 gives a grid to each row, and axis=1 with
    block_size=32 gives one to each run of 32 in a row. With `clip` below 1, each
    grid reaches only to that share of its largest magnitude.

    >>> choose_qparams([-1.0, 0.3, 2.5], "uint3")
    QParams(scale=0.5, zero_point=2, dtype='uint3')
    >>> choose_qparams([-1.0, 0.3, 3.5], "int3", symmetric=True)
    QParams(scale=1.0, zero_point=0, dtype='int3')
    """
    lo, hi = clip_range(*value_range(as_floats(x), axis, block_size), clip)
    return qparams_for_range(lo, hi, as_int_type(dtype), symmetric, axis, block_size)


def value_range(
    x: Tensor, axis: int | None = None, block_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The lowest and the highest finite value of each block that shares a scale."""
    check_layout(axis, block_size)
    if x.numel() == 0:
        raise ValueError(f"x has shape {tuple(x.shape)}: no values, so no range. Pass some data.")
    blocks = gather(x, axis, block_size)
    lo, hi = blocks.amin(-1), blocks.amax(-1)
    if lo.isinf().any() or hi.isinf().any():
        return value_range(x.where(finite_mask(x), 0), axis, block_size)
    return lo, hi


def finite_mask(x: Tensor) -> Tensor:
    """Which values a grid can cover, with a warning about the rest."""
    finite = x.isfinite()
    if not finite.any():
        raise ValueError(f"All {x.numel()} values of x are infinite in float32. Pass finite data.")
    warnings.warn(
        f"{int((~finite).sum())} of {x.numel()} values are infinite in float32, the first at index "
        f"{first_index(~finite)}. They are left out of the range, and will be clipped.",
        stacklevel=4,
    )
    return finite


def clip_range(lo: Tensor, hi: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """Cut the range at a share of its largest magnitude, so that the longer tail goes first."""
    if not 0 < clip <= 1:
        raise ValueError(f"clip = {clip} is not a share. Use a number above 0 and at most 1.")
    limit = clip * torch.maximum(-lo, hi)
    return lo.clamp(-limit, limit), hi.clamp(-limit, limit)


def qparams_for_range(
    lo: Tensor,
    hi: Tensor,
    dtype: IntType,
    symmetric: bool,
    axis: int | None = None,
    block_size: int | None = None,
) -> QParams:
    """The qparams for float32 values from lo to hi."""
    # Zero must be a level: padding and ReLU make it, and it has to come back exactly.
    lo, hi = lo.clamp(max=0), hi.clamp(min=0)
    scale, zero_point = (symmetric_grid if symmetric else affine_grid)(lo, hi, dtype)
    return QParams(scale, zero_point, dtype, axis=axis, block_size=block_size)


def affine_grid(lo: Tensor, hi: Tensor, dtype: IntType) -> tuple[Tensor, Tensor]:
    scale = step_size(lo, hi, dtype)
    zero_point = dtype.qmin - (lo / scale).round().long()
    return scale, zero_point.clamp(dtype.qmin, dtype.qmax)


def symmetric_grid(lo: Tensor, hi: Tensor, dtype: IntType) -> tuple[Tensor, Tensor]:
    reach = torch.maximum(-lo, hi)
    return step_size(-reach, reach, dtype), torch.tensor(middle_code(dtype))


def middle_code(dtype: IntType) -> int:
    """The zero point of a symmetric grid: 0 for int8, 128 for uint8."""
    return (dtype.qmin + dtype.qmax + 1) // 2


def step_size(lo: Tensor, hi: Tensor, dtype: IntType) -> Tensor:
    """(hi − lo) / (qmax − qmin). Halving both first is exact, and keeps hi − lo finite."""
    return ((hi / 2 - lo / 2) / ((dtype.qmax - dtype.qmin) / 2)).clamp(SMALLEST_SCALE, FLOAT32.max)
