import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.observers import fed, values
from qlab.observers import HistogramObserver
from qlab.observers.histogram import Histogram, rebinned, widened, with_values

FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)


def test_counts_by_hand():
    histogram = fed(HistogramObserver(bins=4), [0.0, 0.5, 1.0, 3.5, 4.0]).histogram
    assert histogram.counts.tolist() == [2, 1, 0, 2]
    assert histogram.edges.tolist() == [0, 1, 2, 3, 4]


def test_a_thousand_zeros_and_then_four_values():
    counts = fed(HistogramObserver(), torch.zeros(1000), [1, 2, 3, 4]).histogram.counts
    assert counts.nonzero().flatten().tolist() == [0, 512, 1024, 1536, 2047]
    assert counts[0] == 1000 and counts.sum() == 1004


@pytest.mark.parametrize("search", ["greedy", "optimal"])
def test_a_tiny_batch_and_then_a_large_one(search):
    observer = fed(HistogramObserver("uint8", search=search), [0, 1e-9], [0, 1e3])
    assert observer.histogram.counts[[0, -1]].tolist() == [3, 1]
    assert observer.calculate_qparams().scale == pytest.approx(1000 / 255, rel=2 / 2048)


def test_one_bin_of_one_batch_counts_past_float32s_whole_numbers():
    x = torch.zeros(2**24 + 4)
    x[-1] = 1
    assert fed(HistogramObserver(), x).histogram.counts[[0, -1]].tolist() == [2**24 + 3, 1]


def test_no_count_is_lost_even_past_float64s_whole_numbers():
    huge = Histogram(torch.tensor([2**60 + 1, 3]), 0.0, 2.0)
    grown = with_values(widened(huge, -5, 2, bins=2), torch.tensor([-5.0]))
    assert grown.counts.sum() == rebinned(grown, -5, 2, bins=7).counts.sum() == 2**60 + 5


@given(st.lists(st.lists(FLOATS, min_size=1, max_size=6), min_size=1, max_size=6))
def test_every_value_of_any_stream_is_counted_once(batches):
    x = [value for batch in batches for value in batch]
    for bins in (1, 7, 2048):
        histogram = fed(HistogramObserver(bins=bins), *batches).histogram
        assert histogram.counts.sum() == len(x) and histogram.counts.min() >= 0
        assert (histogram.lo, histogram.hi, len(histogram.counts)) == (min(x), max(x), bins)


@pytest.mark.parametrize("growth", [1.0001, 1.01, 1.2])
def test_no_value_drifts_more_than_a_bin_however_often_the_range_grows(growth):
    batches = [values("bell")[:2000], *(torch.tensor([-4, 5]) * growth**i for i in range(400))]
    histogram = fed(HistogramObserver(), *batches).histogram
    exact = np.histogram(torch.cat(batches).double().numpy(), histogram.edges.numpy())[0].cumsum()
    running = histogram.counts.cumsum(0).numpy()
    assert (exact[:-2] <= running[1:-1]).all() and (running[1:-1] <= exact[2:]).all()


def test_writing_to_the_histogram_does_not_reach_the_observer():
    observer = fed(HistogramObserver(), [0.0, 1.0])
    observer.histogram.counts.zero_()
    assert observer.histogram.counts.sum() == 2


@pytest.mark.parametrize(
    "options", [{"bins": 0}, {"bins": 2.5}, {"bins": True}, {"bins": 10**12}, {"search": "best"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=repr(*options.values())):
        HistogramObserver(**options)
