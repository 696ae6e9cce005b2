"""The scale of an accumulator, s_x · s_w. It can move outside the sum only if it is constant."""

from collections.abc import Sequence

from torch import Tensor

from qlab.core.qtensor import QTensor
from qlab.ops.rescale import scale_of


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
