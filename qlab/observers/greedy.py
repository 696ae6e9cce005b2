"""PyTorch's search: trim the range, a sliver of the data at a time, until the error rises.

Where it goes depends on the counts alone. The error only decides where it stops.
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
    if histogram.width == 0:
        return [Step(histogram.lo, histogram.hi, 0.0, True)]
    edges = histogram.edges.tolist()
    steps = [Step(edges[0], edges[-1], error_parts(histogram, edges[0], edges[-1], cells).mse, True)]
    to_beat = math.inf  # As in PyTorch, the first trim is taken even if it makes things worse.
    for first, last in trims(histogram.counts.cumsum(0).tolist()):
        lo, hi = edges[first], edges[last + 1]
        mse = error_parts(histogram, lo, hi, cells).mse
        steps.append(Step(lo, hi, mse, accepted=mse <= to_beat))
        if mse > to_beat:
            break
        to_beat = mse
    return steps


def trims(running: list[int]) -> Iterator[tuple[int, int]]:
    """The first and last bin of ever narrower ranges, given the running total of the counts."""
    total = running[-1]
    running = [count * SLIVERS for count in running]  # Now a sliver is `total`, a whole number.
    first, last = 0, len(running) - 1
    below = above = 0  # the slivers given up at each end
    while first < last and below + above < SLIVERS:
        # Where would each end be with one more sliver gone? The one that gains more bins moves.
        new_first = bisect_left(running, (below + 1) * total, first, last)
        new_last = bisect_right(running, (SLIVERS - above - 1) * total, first + 1, last + 1) - 1
        if new_first - first > last - new_last:
            first, below = new_first, below + 1
            yield first, last
        elif new_last < last:
            last, above = new_last, above + 1
            yield first, last
        else:  # Neither moves. Skip at once all the slivers that leave the top end where it is.
            above = SLIVERS + (-running[last] // total)
