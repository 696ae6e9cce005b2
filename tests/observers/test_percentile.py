import math

import numpy as np
import pytest
import torch

import qlab
from benchmarks.observers import SHAPES, fed, values
from qlab.observers import PercentileObserver


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("percentile", [90, 99, 99.9, 99.99])
def test_the_range_is_that_of_the_sorted_values_to_within_a_bin(name, percentile):
    x = values(name)
    spare = round(len(x) * (100 - percentile) / 100)
    ordered, magnitudes = np.sort(x.numpy()), np.sort(x.abs().numpy())
    ends = {False: [ordered[spare], ordered[-1 - spare]], True: [magnitudes[-1 - spare]]}
    for symmetric, kept in ends.items():
        observer = PercentileObserver("int16", symmetric=symmetric, percentile=percentile)
        found = fed(observer, *x.chunk(7)).calculate_qparams()
        expected = qlab.choose_qparams(kept, "int16", symmetric=symmetric)
        for end, wanted in zip(found.range, expected.range, strict=True):
            assert abs(end - wanted) <= abs(wanted) / 128 + expected.scale


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_100th_percentile_is_min_max(symmetric):
    x = values("heavy tails")
    observer = fed(PercentileObserver(symmetric=symmetric, percentile=100), *x.chunk(3))
    assert observer.calculate_qparams() == qlab.choose_qparams(x, symmetric=symmetric)


def test_one_mask_value_in_a_thousand_is_spared_at_99_point_9():
    x = torch.linspace(-4, 4, 999)
    qparams = fed(PercentileObserver(percentile=99.9), x, [-1e9]).calculate_qparams()
    assert qparams.scale == pytest.approx(8 / 255, rel=1 / 128)


def test_neither_order_nor_batch_size_matters():
    x = values("Laplace")
    streams = [[x], x.sort().values.chunk(50), x.flip(0).chunk(3)]
    assert len({fed(PercentileObserver(), *each).calculate_qparams() for each in streams}) == 1


@pytest.mark.parametrize("percentile", [0.999, 50, 100.1, math.nan, "99", None])
def test_a_bad_percentile_is_named(percentile):
    with pytest.raises(ValueError, match=f"percentile = {percentile!r}.*99.9"):
        PercentileObserver(percentile=percentile)
