import math

import pytest
import torch

from qlab import QParams, choose_qparams, measure_error


def test_a_hand_calculation():
    report = measure_error([-3.0, 0.25, 0.5, 3.5], QParams(1.0, 0, "uint2"))
    assert report.rounding == (0.25**2 + 0.5**2 + 0.5**2) / 4
    assert report.clipping == 3**2 / 4
    assert (report.share_clipped, report.levels_used, report.levels) == (0.25, 2, 4)
    assert report.sqnr == pytest.approx(10 * math.log10(21.5625 / 9.5625))


def test_the_top_of_a_symmetric_range_is_rounded_not_clipped():
    x = torch.rand(500, 1, generator=torch.Generator().manual_seed(0))
    assert measure_error(x, choose_qparams(x, symmetric=True, axis=0)).share_clipped == 0


def test_no_error_and_endless_error():
    qparams = QParams(1.0, 0, "int8")
    assert measure_error([0.0, 1.0], qparams).sqnr == math.inf
    report = measure_error([math.inf, 1.0], qparams)
    assert (report.rounding, report.clipping, report.sqnr) == (0, math.inf, -math.inf)
