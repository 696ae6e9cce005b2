"""One grid for several tensors: choosing it, and noticing who loses by it."""

import warnings
from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from qlab.core.choose import qparams_for_range, value_range
from qlab.core.fake import fake_quantize
from qlab.core.inputs import Values, as_floats
from qlab.core.inttype import DType, IntType, as_int_type
from qlab.core.qparams import FLOAT32, QParams
from qlab.core.qtensor import QTensor

Item = TypeVar("Item")


def shared_qparams(
    tensors: Iterable[Values | QTensor], dtype: DType = "int8", *, symmetric: bool = False
) -> QParams:
    """The grid that `choose_qparams` would give to the values of all the tensors together.

    It reaches from the lowest lo to the highest hi. A QTensor counts with the values
    that it holds. If the grid turns a whole tensor into zeros, a warning says which.

    >>> shared_qparams([[-1.0, 0.5], [0.0, 2.5]], "uint3")
    QParams(scale=0.5, zero_point=2, dtype='uint3')
    """
    values = [
        each.dequantize() if isinstance(each, QTensor) else as_floats(each, f"tensors[{i}]")
        for i, each in enumerate(as_list(tensors))
    ]
    ends = {i: torch.stack(value_range(x)) for i, x in enumerate(values) if x.numel()}
    if not ends:
        raise ValueError("Every tensor is empty: no values, so no range. Pass some data.")
    lo, hi = torch.cat(list(ends.values())).aminmax()
    qparams = qparams_for_range(lo, hi, as_int_type(dtype), symmetric)
    for i, before in ends.items():
        report_lost_input(i, before, fake_quantize(before, qparams))
    return qparams


def report_lost_input(index: int, before: Tensor, after: Tensor) -> None:
    """Warn if an input had something to say, and its new grid has only 0 to say it with."""
    if before.any() and not after.any():
        warnings.warn(
            f"tensors[{index}] has no level left on the shared grid: its values, from "
            f"{before.min():.3g} to {before.max():.3g}, all become 0. Keep it in a tensor of its "
            "own, bring the inputs to like sizes first, or use more bits.",
            stacklevel=3,
        )


def as_list(tensors: Iterable[Item]) -> list[Item]:
    if hasattr(tensors, "shape") or not isinstance(tensors, Iterable):
        raise TypeError(
            f"tensors is a single {type(tensors).__name__}. Pass a list of them, as in [a, b]."
        )
    listed = list(tensors)
    if not listed:
        raise ValueError("The list of tensors is empty. Pass at least one.")
    return listed


def on_one_grid(*layouts: tuple[QParams, Sequence[int]]) -> bool:
    """Do all these (qparams, shape) pairs have the same s and z wherever their elements meet?

    Equal qparams are not enough: axis 0 of a vector lines up with axis 1 of a matrix.
    """
    (scale, zero_point), *others = (qparams.broadcast_to(shape) for qparams, shape in layouts)
    return all((s == scale).all() and (z == zero_point).all() for s, z in others)


def extremes(q: QTensor) -> tuple[Tensor, Tensor]:
    """The lowest and the highest value that each element could have, whatever its code."""
    scale, zero_point = q.qparams.broadcast_to(q.shape)
    dtype = q.qparams.dtype
    return scale.double() * (dtype.qmin - zero_point), scale.double() * (dtype.qmax - zero_point)


def covering_qparams(results: Iterable[Tensor], inputs: Sequence[QTensor]) -> QParams:
    """The affine grid that holds these float64 results, in a type as wide as the widest input's.

    `choose_qparams` has the same formula but works in float32, which can miss the end
    of an int32 grid by a hundred steps.
    """
    types = [q.qparams.dtype for q in inputs]
    dtype = IntType(max(t.bits for t in types), signed=any(t.signed for t in types))
    flat = [each.flatten() for each in results]
    lo, hi = torch.cat([*flat, flat[0].new_zeros(1)]).aminmax()  # Zero must be a level.
    step = (hi - lo) / (dtype.qmax - dtype.qmin)
    if step > FLOAT32.max:
        raise OverflowError(
            f"The result could lie anywhere from {lo:.3g} to {hi:.3g}, which no float32 scale "
            "covers. Pass qparams for the range that you expect."
        )
    scale = step.float().clamp(min=FLOAT32.tiny)
    if scale < step:  # A scale that was rounded down would stop short of hi.
        scale = scale.nextafter(2 * scale)
    return QParams(scale, dtype.qmin - (lo / scale).round(), dtype)
