"""Compare and describe answers, whether they come as tensors, arrays, lists or numbers."""

from typing import Any

import numpy as np
from torch import Tensor

# A float32 operation is off by at most 2^−24. Subtracting z can magnify that 2^8 times.
FLOAT32_TOLERANCE = 2**-16
THREE_DIGITS = 5e-3


def as_array(value: Any) -> np.ndarray | None:
    """The numbers in a value, or None if it is not an array of numbers."""
    try:
        array = np.asarray(without_tensors(value))
    except (TypeError, ValueError, RuntimeError):
        return None
    return array if array.dtype.kind in "biuf" else None


def is_ragged(value: Any) -> bool:
    """Is this a list that makes no array, such as one of tensors of different lengths?"""
    return isinstance(value, list) and as_array(value) is None


def without_tensors(value: Any) -> Any:
    if isinstance(value, Tensor):
        return (value.double() if value.is_floating_point() else value).numpy(force=True)
    if isinstance(value, list | tuple):
        return [without_tensors(part) for part in value]
    return value


def same(given: Any, wanted: Any, tolerance: float) -> bool:
    """Shapes and integers must be equal; floats, within a share of the largest wanted."""
    if isinstance(wanted, tuple) or is_ragged(wanted):
        parts = given.tolist() if isinstance(given, np.ndarray | Tensor) else given
        fits = isinstance(parts, list | tuple) and len(parts) == len(wanted)
        return fits and all(same(a, b, tolerance) for a, b in zip(parts, wanted, strict=True))
    a, b = as_array(given), as_array(wanted)
    if a is None or b is None or a.shape != b.shape:
        return False
    if b.dtype.kind != "f":
        return bool((a == b).all())
    slack = tolerance * np.abs(b[np.isfinite(b)]).max(initial=0)
    return bool(np.allclose(a, b, rtol=0, atol=slack, equal_nan=True))


def show(value: Any) -> str:
    """A value on one line, as the learner would type it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(show, value))})"
    if is_ragged(value):
        return f"[{', '.join(map(show, value[:16]))}{', ...' * (len(value) > 16)}]"
    array = as_array(value)
    if array is None:
        return f"{value!r:.80}"
    digits: Any = {"float_kind": lambda v: f"{v + 0.0:.6g}", "int_kind": str}
    text = np.array2string(array, separator=", ", threshold=32, formatter=digits)
    return " ".join(text.split())


def form_remark(given: Any, wanted: Any) -> str:
    """A sentence on an answer that has the wrong form, whatever its numbers; else nothing."""
    if given is None:
        return "None is what a function gives when it has no `return`."
    if isinstance(wanted, tuple):
        fits = isinstance(given, tuple | list) and len(given) == len(wanted)
        return "" if fits else f"The answer has {len(wanted)} parts, separated by commas."
    a, b = as_array(given), as_array(wanted)
    if a is None:
        return "The answer should be numbers: a tensor, an array, a list or a single number."
    if b is not None and a.shape != b.shape:
        return f"Yours has shape {a.shape}, and the answer has shape {b.shape}."
    return ""
