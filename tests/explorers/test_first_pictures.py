"""What the pictures of lessons 01 to 03 plot, and what the lessons say you will see in them."""

import numpy as np
import torch

from qlab.explorers import Granularity, Grids, ImageLevels, Staircase


def test_the_staircase_is_a_sawtooth_inside_and_a_ramp_outside():
    explorer = Staircase(scale=0.5, zero_point=1)
    levels = explorer._rounded[0].get_ydata()
    assert set(levels[~np.isnan(levels)]) == {-2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1}
    assert np.nanmax(np.abs(explorer._rounded[1].get_ydata())) == 0.25
    assert explorer._clipped[1].get_ydata()[[0, -1]].tolist() == [1.5, -3]


def test_the_staircase_draws_the_learners_function_or_says_why_not():
    flooring = Staircase(lambda x, s, z, lo, hi: torch.floor(x / s) + z)
    assert np.interp(0.9, *flooring._yours.get_data()) == 0.5
    assert "ZeroDivisionError" in Staircase(lambda *arguments: 1 / 0).caption
    assert "one code for each value" in Staircase(lambda *arguments: 3).caption


def test_the_image_keeps_as_many_greys_as_the_bits_allow():
    explorer = ImageLevels(bits=2)
    assert len(np.unique(explorer._stored.cells.get_array())) == 4
    assert "of 8 levels" in explorer.set(bits=3, top=2.0).caption
    assert len(np.unique(explorer._stored.cells.get_array())) in (4, 5)


def test_snapping_puts_a_level_on_zero():
    explorer = Grids()
    affine, symmetric = (ruler.ticks for _, ruler, _ in explorer._panels)
    assert 0 in affine.get_xdata() and 0 in symmetric.get_xdata()
    explorer.set(snap=False)
    assert 0 not in affine.get_xdata() and 0 in symmetric.get_xdata()


def test_an_outlier_harms_only_the_weights_that_share_its_scale():
    explorer = Granularity()
    for per, sharing in {"tensor": 16 * 64, "channel": 64, "group of 8": 8}.items():
        calm = explorer.set(per=per, outlier=0.0)._maps[2].cells.get_array().copy()
        loud = explorer.set(outlier=3.0)._maps[2].cells.get_array()
        assert (loud > calm).sum() == sharing
