import numpy as np
import pytest
import torch

import qlab
from benchmarks.observers import LAYERS, NAMES, fed, least_mse, values
from qlab.core.inttype import as_int_type
from qlab.observers import HistogramObserver
from qlab.observers.histogram import Histogram
from qlab.observers.optimal import grid_errors


def optimal(dtype, *batches, symmetric=False):
    observer = HistogramObserver(dtype, symmetric=symmetric, search="optimal")
    return fed(observer, *batches).calculate_qparams()


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("name", NAMES)
def test_it_is_within_2_percent_of_brute_force_at_once_or_in_batches(name, bits, symmetric):
    x = values(name)
    best = least_mse(x, bits, symmetric)
    for batches in ([x], x.chunk(20)):
        qparams = optimal(f"int{bits}", *batches, symmetric=symmetric)
        assert qlab.measure_error(x, qparams).mse == pytest.approx(best, rel=0.02)


def test_the_brute_force_judge_is_as_good_as_quantizing_with_every_grid():
    x = values(LAYERS[-1])[:300] - 1
    scales = torch.linspace(0.5, 4, 3000)
    least = min(
        (qlab.fake_quantize(x.expand(3000, -1), qlab.QParams(scales, z, "uint2", axis=0)) - x)
        .square()
        .mean(1)
        .min()
        for z in range(4)
    )
    assert least_mse(x, 2) == pytest.approx(float(least), rel=1e-4)


@pytest.mark.parametrize("dtype", ["uint2", "int3", qlab.IntType(3, True, qmin=-3)], ids=str)
@pytest.mark.parametrize(("lo", "hi"), [(-2, 3), (4, 5), (-9, -1)])
def test_the_model_is_the_error_of_really_quantizing_evenly_filled_bins(dtype, lo, hi):
    dtype, counts = as_int_type(dtype), torch.tensor([3, 0, 7, 1, 2])
    x = lo + (hi - lo) * (torch.arange(5000) + 0.5) / 5000
    x = x.repeat_interleave(counts.repeat_interleave(1000))
    scales, zero_points = np.array([0.1, 0.77, 2.5, 30]), np.arange(dtype.qmin, dtype.qmax + 1)
    real = [
        [qlab.measure_error(x, qlab.QParams(s, z, dtype)).mse for z in zero_points] for s in scales
    ]
    modelled = grid_errors(Histogram(counts, lo, hi), scales, zero_points, dtype)
    assert modelled == pytest.approx(np.array(real), rel=1e-4)


def test_it_may_choose_a_coarser_grid_than_min_max():
    """int2 has one level above zero, and min-max puts it at two thirds of the largest value."""
    qparams = optimal("int2", [-3.0, 3.0], symmetric=True)
    assert qparams.scale == pytest.approx(3, rel=0.005)


def test_wide_types_get_min_max():
    x = values("bell")
    assert optimal("int16", x) == qlab.choose_qparams(x, "int16")


def test_pixels_keep_the_grid_that_stores_them_exactly():
    images, _ = qlab.data.load_images("calibration")
    assert optimal("uint8", images) == qlab.QParams(1 / 255, 0, "uint8")
