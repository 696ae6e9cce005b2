"""The ops of a lowered graph that `qlab.ops` has no function for."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.core.quantize import quantize
from qlab.ops import avg_pool2d


def rearranged(q: QTensor, op: Callable[..., Tensor], *args: Any, **kwargs: Any) -> QTensor:
    """A reshape or the like, done to the codes."""
    return QTensor(op(q.codes, *args, **kwargs), q.qparams)


def clamped(q: QTensor, lo: float, hi: float) -> QTensor:
    """ReLU6 and its kin. Quantizing keeps order, so clamping the codes comes to the same."""
    lowest, highest = quantize([lo, hi], q.qparams).codes.tolist()
    return QTensor(q.codes.clamp(lowest, highest), q.qparams)


def adaptive_avg_pool2d(q: QTensor, size: Sequence[int], qparams: QParams) -> QTensor:
    """Average pooling to a size that divides the input's."""
    if any(whole % parts for whole, parts in zip(q.shape[-2:], size, strict=True)):
        raise ValueError(
            f"An input of shape {tuple(q.shape)} does not divide into {tuple(size)} equal windows. "
            "Resize it, or run the model that this one was lowered from."
        )
    window = [whole // parts for whole, parts in zip(q.shape[-2:], size, strict=True)]
    return avg_pool2d(q, window, qparams=qparams)
