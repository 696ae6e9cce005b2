"""Run the learner's own function for a picture."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from qlab.exercises.calling import call_each, describe
from qlab.exercises.values import as_array


class NothingToDraw(Exception):
    """The message says why, and goes into the caption."""


def result_of(function: Callable[..., Any], arguments: Sequence[Any], noun: str) -> np.ndarray:
    """What it returns: one code, gradient or the like for each value of the first argument."""
    (outcome,) = call_each(function, [arguments])
    if outcome.is_blank:
        raise NothingToDraw("Your function will appear here once you have written it.")
    if outcome.error:
        raise NothingToDraw(f"Your function crashed. {describe(outcome.error)}")
    result = as_array(outcome.value)
    if result is None or result.shape != arguments[0].shape:
        raise NothingToDraw(f"Your function must return one {noun} for each value.")
    return result
