"""PyTorch's search: trim the range, a sliver of the data at a time, until the error rises.

Where it goes depends on the counts alone. The error only decides where it stops.

The low end gives up a sliver only by moving. So once the next sliver lies in the bin that
it stands on, it is stuck for good. With up to 100,000 values it never moves at all.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qlab.observers.error_model import error_parts
from qlab.observers.histogram import Histogram

SLIVERS = 100_000  # The data is trimmed in shares of 1 / SLIVERS.


class Step(NamedTuple):
    """A range that the search tried, its modelled error, and whether the search went on from it."""

    lo: float
    hi: float
    mse: float
    accepted: bool


def greedy_range(histogram: Histogram, cells: int) -> tuple[float, float]:
    """The range that the search ends on."""
    accepted = [(step.lo, step.hi) for step in narrowing(histogram, cells) if step.accepted]
    return accepted[-1] if accepted else (histogram.lo, histogram.hi)


def greedy_steps(histogram: Histogram, cells: int) -> list[Step]:
    """The search for replay, beginning with the whole range."""
    lo, hi = histogram.lo, histogram.hi
    mse = error_parts(histogram, lo, hi, cells).mse if lo < hi else 0.0
    return [Step(lo, hi, mse, accepted=True), *narrowing(histogram, cells)]


def narrowing(histogram: Histogram, cells: int) -> Iterator[Step]:
    """Ever narrower ranges, up to the first that is worse than the one before."""
    start, width = histogram.lo, histogram.width
    if width == 0:
        return
    to_beat = math.inf  # As in PyTorch, the first trim is taken even if it makes things worse.
    for first, last in trims(histogram.counts.numpy().cumsum().tolist()):
        lo, hi = start + first * width, start + (last + 1) * width
        mse = error_parts(histogram, lo, hi, cells).mse
        yield Step(lo, hi, mse, accepted=mse <= to_beat)
        if mse > to_beat:
            return
        to_beat = mse


def trims(running: list[int]) -> Iterator[tuple[int, int]]:
    """The first and last bin of ever narrower ranges, given the running total of the counts."""
    total = running[-1]

    def values_in(slivers: int) -> float:
        # PyTorch compares in float32, which decides the close calls.
        return float(np.float32(slivers * total / SLIVERS))

    first, last = 0, len(running) - 1
    bottom, top = 0, SLIVERS  # The part of the data that is kept, in slivers.
    while first < last and bottom < top:
        # Where would each end be with one more sliver gone? The one that gains more bins moves.
        new_first = bisect_left(running, values_in(bottom + 1), first, last)
        new_last = bisect_right(running, values_in(top - 1), first + 1, last + 1) - 1
        if new_first - first > last - new_last:
            first, bottom = new_first, bottom + 1
            yield first, last
        elif new_last < last:
            last, top = new_last, top - 1
            yield first, last
        else:  # Neither moves. Skip at once all the slivers that leave the top end where it is.
            top = min(top - 1, math.ceil(running[last] * SLIVERS / total))
