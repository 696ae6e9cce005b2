"""QParams: the grid of real numbers that the codes stand for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qlab.core.blocks import check_layout, spread
from qlab.core.inputs import Values, as_codes, as_tensor, first_value
from qlab.core.inttype import DType, IntType, as_int_type

FLOAT32 = torch.finfo(torch.float32)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class QParams:
    """A scale s, a zero point z and an integer type: the code q stands for s · (q − z).

    With `axis` there is one s and z for each index of that axis. With `block_size`
    too, there is one for each run of that many values along the axis: an (out, in)
    weight takes axis=0 per channel, but axis=1 for groups, with scales of shape
    (out, ceil(in / block_size)). A single zero point serves for all the scales.

    >>> QParams(0.5, 3, "uint4")
    QParams(scale=0.5, zero_point=3, dtype='uint4')
    >>> QParams([0.5, 0.1], 0, "int8", axis=0)
    QParams(scale=[0.5, 0.1], zero_point=[0, 0], dtype='int8', axis=0)
    """

    _scale: Tensor
    _zero_point: Tensor
    dtype: IntType
    axis: int | None
    block_size: int | None

    def __init__(
        self,
        scale: Values,
        zero_point: Values,
        dtype: DType,
        *,
        axis: int | None = None,
        block_size: int | None = None,
    ) -> None:
        dtype = as_int_type(dtype)
        check_layout(axis, block_size)
        s = as_scale(scale)
        z = as_codes(zero_point, dtype.qmin, dtype.qmax, "zero point").to(s.device)
        s, z = paired(s, z, axis, block_size)
        vars(self).update(_scale=s, _zero_point=z, dtype=dtype, axis=axis, block_size=block_size)

    # Tensors can be written to, so these hand out copies.
    @property
    def scale(self) -> Tensor:
        """s, the distance between neighbouring levels, in float32."""
        return self._scale.clone()

    @property
    def zero_point(self) -> Tensor:
        """z, the code that stands for 0.0, in int64."""
        return self._zero_point.clone()

    @property
    def range(self) -> tuple[Tensor, Tensor]:
        """The lowest and the highest level: s · (qmin − z) and s · (qmax − z)."""
        s, z = self._scale, self._zero_point
        return s * (self.dtype.qmin - z), s * (self.dtype.qmax - z)

    def broadcast_to(self, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
        """s and z, shaped so that each lines up with its own values in a tensor of this shape.

        >>> QParams([0.5, 2.0], 0, "int8", axis=0).broadcast_to((2, 3))[0].tolist()
        [[0.5], [2.0]]
        """
        return (
            spread(self.scale, shape, self.axis, self.block_size),
            spread(self.zero_point, shape, self.axis, self.block_size),
        )

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, QParams)
            and (self.dtype, self.axis, self.block_size)
            == (other.dtype, other.axis, other.block_size)
            and self._scale.equal(other._scale)
            and self._zero_point.equal(other._zero_point)
        )

    def __hash__(self) -> int:
        return hash((self.dtype, self.axis, self.block_size, self._scale.cpu().numpy().tobytes()))

    def __repr__(self) -> str:
        whole_type = self.dtype.levels == 2**self.dtype.bits
        dtype = str(self.dtype) if whole_type else self.dtype
        parts = [f"scale={brief(self._scale)}", f"zero_point={brief(self._zero_point)}"]
        parts += [f"dtype={dtype!r}"]
        parts += [] if self.axis is None else [f"axis={self.axis}"]
        parts += [] if self.block_size is None else [f"block_size={self.block_size}"]
        return f"QParams({', '.join(parts)})"


def as_scale(scale: Values) -> Tensor:
    given = as_tensor(scale, "scale")
    rounded = given.float()
    # Below float32's smallest normal number, 1/s would overflow. NaN fails both comparisons.
    usable = (rounded >= FLOAT32.tiny) & (rounded <= FLOAT32.max)
    if not usable.all():
        raise ValueError(
            f"The scale {first_value(given, ~usable)} can't be the size of a step. "
            f"Use a positive, finite number, from {FLOAT32.tiny:.2g} to {FLOAT32.max:.2g}."
        )
    return rounded


def paired(s: Tensor, z: Tensor, axis: int | None, block_size: int | None) -> tuple[Tensor, Tensor]:
    """Private copies of s and z, of one shape that suits the layout."""
    if s.shape != z.shape and 1 not in (s.numel(), z.numel()):
        raise ValueError(
            f"The scales have shape {tuple(s.shape)} and the zero points {tuple(z.shape)}. "
            "Give one zero point for each scale, or one for all."
        )
    s, z = (each.clone() for each in torch.broadcast_tensors(s, z))
    if axis is None:
        if s.numel() != 1:
            raise ValueError(f"There are {s.numel()} scales but no axis. Say which, as in axis=0.")
        return s.reshape(()), z.reshape(())
    if block_size is None and s.ndim != 1:
        raise ValueError(
            f"axis={axis} needs a flat list of scales, one for each channel, but these have "
            f"shape {tuple(s.shape)}. Flatten them, or leave out axis for a single scale."
        )
    return s, z


def brief(values: Tensor) -> str:
    """One line, with the fewest digits that give the same float32 back, and long lists cut."""
    text = np.array2string(
        values.cpu().numpy(), separator=", ", threshold=8, edgeitems=2, formatter={"all": str}
    )
    return " ".join(text.split())
