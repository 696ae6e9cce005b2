"""PyTorch's search: trim the range, a sliver of the data at a time, until the error rises.

Where it goes depends on the counts alone. The error only decides where it stops.

The low end gives up a sliver only by moving. So once the next sliver lies in the bin that
it stands on, it is stuck for good. With up to 100,000 values it never moves at all.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from qlab.observers.error_model import error_parts
from qlab.observers.histogram import Histogram

SLIVERS = 100_000  # The data is trimmed in shares of 1 / SLIVERS.


class Step(NamedTuple):
    """A range that the search tried, its modelled error, and whether the search went on from it."""

    lo: float
    hi: float
    mse: float
    accepted: bool


def greedy_steps(histogram: Histogram, cells: int) -> list[Step]:
    """The whole range, then each narrower one, up to the first that is worse than the last."""
    lo, hi, width = histogram.lo, histogram.hi, histogram.width
    if width == 0:
        return [Step(lo, hi, 0.0, accepted=True)]
    steps = [Step(lo, hi, error_parts(histogram, lo, hi, cells).mse, accepted=True)]
    to_beat = math.inf  # As in PyTorch, the first trim is taken even if it makes things worse.
    for first, last in trims(histogram.counts.cumsum(0).tolist()):
        lo, hi = histogram.lo + first * width, histogram.lo + (last + 1) * width
        mse = error_parts(histogram, lo, hi, cells).mse
        steps.append(Step(lo, hi, mse, accepted=mse <= to_beat))
        if mse > to_beat:
            break
        to_beat = mse
    return steps


def trims(running: list[int]) -> Iterator[tuple[int, int]]:
    """The first and last bin of ever narrower ranges, given the running total of the counts."""
    total = running[-1]
    first, last = 0, len(running) - 1
    bottom, top = 0, SLIVERS  # The part of the data that is kept, in slivers.
    while first < last and bottom < top:
        # Where would each end be with one more sliver gone? The one that gains more bins moves.
        new_first = bisect_left(running, (bottom + 1) * total / SLIVERS, first, last)
        new_last = bisect_right(running, (top - 1) * total / SLIVERS, first + 1, last + 1) - 1
        if new_first - first > last - new_last:
            first, bottom = new_first, bottom + 1
            yield first, last
        elif new_last < last:
            last, top = new_last, top - 1
            yield first, last
        else:  # Neither moves. Skip at once all the slivers that leave the top end where it is.
            top = min(top - 1, math.ceil(running[last] * SLIVERS / total))
