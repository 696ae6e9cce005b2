"""From real values to codes: q = clamp(round(x / s) + z, qmin, qmax)."""

from typing import TypeGuard

import torch
from torch import Tensor

from qlab.core.blocks import spread
from qlab.core.inputs import Values, as_floats
from qlab.core.inttype import DType
from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor, check_qparams
from qlab.core.straight_through import StraightThrough


def quantize(x: Values, qparams: QParams) -> QTensor:
    """The code of the level nearest to each value: clamp(round(x / s) + z, qmin, qmax).

    Ties go to the even number of steps. Like PyTorch, this multiplies by 1/s in
    float32, which now and then lands on the other side of a tie than dividing would.

    >>> quantize([-9.0, 0.25, 0.75, 1.1], QParams(0.5, 3, "uint3")).codes
    tensor([0, 3, 5, 5], dtype=torch.uint8)
    """
    check_qparams(qparams)
    x = as_floats(x)
    scale, _ = qparams.broadcast_to(x.shape)
    return from_steps((x * (1 / scale)).round_(), qparams)


def from_steps(steps: Tensor, qparams: QParams) -> QTensor:
    """Codes for whole numbers of steps from zero: add z, clamp, and only then cast.

    It works in place, so `steps` is used up.
    """
    dtype = qparams.dtype
    _, zero_point = qparams.broadcast_to(steps.shape)
    if dtype.bits > 24:  # float32 rounds int32's qmax up to 2^31, which wraps around.
        steps = steps.double()
    codes = steps.add_(zero_point.to(steps.dtype)).clamp_(dtype.qmin, dtype.qmax)
    return QTensor(codes.to(dtype.storage), qparams)


def quantize_per_tensor(x: Values, scale: Values, zero_point: Values, dtype: DType) -> QTensor:
    """`quantize` with one scale and zero point, in PyTorch's argument order.

    >>> quantize_per_tensor([-1.0, 2.0], 0.1, 10, "uint8").codes
    tensor([ 0, 30], dtype=torch.uint8)
    """
    return quantize(x, QParams(scale, zero_point, dtype))


def quantize_per_channel(
    x: Values, scales: Values, zero_points: Values, axis: int, dtype: DType
) -> QTensor:
    """`quantize` with a scale and zero point for each index of an axis, in PyTorch's order.

    >>> quantize_per_channel([[1.0], [1.0]], [0.1, 0.01], [0, 0], 0, "int8").codes.tolist()
    [[10], [100]]
    """
    return quantize(x, QParams(scales, zero_points, dtype, axis=axis))


def fake_quantize(x: Values, qparams: QParams, *, scale: Tensor | None = None) -> Tensor:
    """Quantize and dequantize: float32 values again, but each moved onto the grid.

    A gradient passes straight through the rounding, and is zero where the clamp acted.
    To learn the step size, pass it as `scale`, to be used in place of `qparams.scale`.
    Its slope is round(x / s) − x / s for a rounded value, and q − z for a clipped one.

    >>> fake_quantize([0.3, 9.0], QParams(0.5, 3, "uint3"))
    tensor([0.5000, 2.0000])
    >>> s = torch.tensor(0.5, requires_grad=True)
    >>> fake_quantize([0.3, 9.0], QParams(0.5, 3, "uint3"), scale=s).sum().backward()
    >>> s.grad  # (1 − 0.6) + (7 − 3)
    tensor(4.4000)
    """
    check_qparams(qparams)
    if scale is not None:
        qparams = with_scale(qparams, scale)
    if not (needs_gradient(x) or needs_gradient(scale)):
        return quantize(x, qparams).dequantize()
    values = as_floats(x)
    s, z = qparams.broadcast_to(values.shape)
    if scale is not None:  # The same numbers again, but still tied to their gradient.
        each = scale.float().reshape(qparams.scale.shape)
        s = spread(each, values.shape, qparams.axis, qparams.block_size)
    fewest, most = (qparams.dtype.qmin - z).float(), (qparams.dtype.qmax - z).float()
    return StraightThrough.apply(x.float() if needs_gradient(x) else values, s, fewest, most)


def needs_gradient(x: object) -> TypeGuard[Tensor]:
    return isinstance(x, Tensor) and x.requires_grad and torch.is_grad_enabled()


def with_scale(qparams: QParams, scale: Tensor) -> QParams:
    """The same grid with another step size."""
    shape = qparams.scale.shape
    if not isinstance(scale, Tensor):
        raise TypeError(
            f"scale = {scale!r:.60} is not a tensor, so it can't be learned. "
            "Start from qparams.scale.requires_grad_()."
        )
    if scale.shape != shape and not scale.numel() == shape.numel() == 1:
        raise ValueError(
            f"scale has shape {tuple(scale.shape)}, and the scales that it replaces have shape "
            f"{tuple(shape)}. Start from qparams.scale.requires_grad_()."
        )
    z, dtype = qparams.zero_point, qparams.dtype
    return QParams(scale, z, dtype, axis=qparams.axis, block_size=qparams.block_size)
