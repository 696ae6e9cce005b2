"""Which values share a scale: the whole tensor, a channel, or a group.

    axis=None                one scale
    axis=0                   one for each index of axis 0: a row of a matrix
    axis=1, block_size=32    one for each run of 32 along axis 1: a piece of a row

So `axis` is the axis along which the scale changes. For an (out, in) weight that
is axis 0 per channel, but axis 1 for groups. ONNX counts the same way.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from qlab.core.inttype import is_whole


def check_layout(axis: int | None, block_size: int | None) -> None:
    if axis is not None and not is_whole(axis):
        raise TypeError(f"axis = {axis!r} is not a whole number. Use one, or None for per-tensor.")
    if block_size is None:
        return
    if not is_whole(block_size) or block_size < 1:
        raise ValueError(f"block_size = {block_size!r} is no size. Use a whole number from 1 up.")
    if axis is None:
        raise ValueError(
            f"block_size = {block_size} needs the axis to cut into groups. "
            "For an (out, in) weight, pass axis=1."
        )


def positive_axis(axis: int, shape: Sequence[int], advice: str = "") -> int:
    """The axis counted from the front, so that −1 becomes the last."""
    rank = len(shape)
    if not -rank <= axis < rank:
        fix = f"Use an axis from {-rank} to {rank - 1}." if rank else "Use axis=None."
        raise ValueError(
            f"There is no axis {axis} in shape {tuple(shape)}, which has {rank} axes. "
            f"{advice or fix}"
        )
    return axis % rank


def spread(each: Tensor, shape: Sequence[int], axis: int | None, block_size: int | None) -> Tensor:
    """Lay out one number for each block so that it broadcasts against a tensor of this shape."""
    if axis is None:
        return each
    if block_size is None:
        return spread_channels(each, shape, axis)
    axis = positive_axis(axis, shape)
    needed = (*shape[:axis], math.ceil(shape[axis] / block_size), *shape[axis + 1 :])
    if each.shape != needed:
        raise ValueError(
            f"Groups of {block_size} along axis {axis} of shape {tuple(shape)} need scales of "
            f"shape {needed}, but these have shape {tuple(each.shape)}. With block_size, "
            "axis is the one that is cut into groups: axis=1 for an (out, in) weight."
        )
    return each.index_select(axis, torch.arange(shape[axis], device=each.device) // block_size)


def spread_channels(each: Tensor, shape: Sequence[int], axis: int) -> Tensor:
    fitting = [i for i, size in enumerate(shape) if size == len(each)]
    advice = f"With {len(each)} scales, axis={fitting[0]} would fit." if fitting else ""
    axis = positive_axis(axis, shape, advice)
    if axis not in fitting:
        raise ValueError(
            f"There are {len(each)} scales for axis {axis} of shape {tuple(shape)}, which has "
            f"{shape[axis]} channels. {advice or 'No axis fits: give one scale for each channel.'}"
        )
    return each.reshape([len(each) if i == axis else 1 for i in range(len(shape))])


def gather(x: Tensor, axis: int | None, block_size: int | None) -> Tensor:
    """Rearrange x so that the values which share a scale lie along the last axis."""
    if axis is None:
        return x.flatten()
    axis = positive_axis(axis, x.shape)
    if block_size is None:
        return x.movedim(axis, 0).reshape(x.shape[axis], -1)
    # A short last group is filled up with zeros, which every range holds anyway.
    block_size = min(block_size, x.shape[axis])
    filled = torch.nn.functional.pad(x.movedim(axis, -1), (0, -x.shape[axis] % block_size))
    return filled.unflatten(-1, (-1, block_size)).movedim(-2, axis)
