from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional

from qlab import QParams, QTensor
from qlab.ops import avg_pool2d, max_pool2d
from tests.ops import exact

PAIR = st.tuples(st.integers(1, 3), st.integers(1, 3))
GRID = QParams(0.5, 3, "uint8")


@given(data=st.data(), size=PAIR, stride=st.none() | PAIR, padded=st.booleans())
def test_pooling_matches_pooling_the_values(data, size, stride, padded):
    shape = data.draw(st.sampled_from([(2, 4, 5), (2, 2, 4, 5)]))
    x = data.draw(exact.qtensors(shape, axes=[0, -3]))
    rows, columns = padding = (size[0] // 2, size[1] // 2) if padded else (0, 0)

    highest = max_pool2d(x, size, stride=stride, padding=padding)
    assert highest.qparams == x.qparams
    assert highest.dequantize().equal(functional.max_pool2d(x.dequantize(), size, stride, padding))

    border = [(0, 0)] * (len(shape) - 2) + [(rows, rows), (columns, columns)]
    values = np.pad(exact.values(x), border, constant_values=Fraction(0))
    down, across = stride or size
    windows = sliding_window_view(values, size, axis=(-2, -1))[..., ::down, ::across, :, :]
    means = windows.sum((-2, -1)) / Fraction(size[0] * size[1])
    out = data.draw(st.none() | exact.grids(means.shape))
    mean = avg_pool2d(x, size, out, stride=stride, padding=padding)
    assert mean == QTensor(exact.codes(means, out or x.qparams), out or x.qparams)


def test_a_mean_on_a_tie_goes_to_the_even_step_not_the_even_code():
    x = QTensor([[[3, 4, 4, 5]]], GRID)  # The means are 0.5 and 1.5 steps.
    assert avg_pool2d(x, (1, 2)).codes.tolist() == [[[3, 5]]]


def test_max_pooling_keeps_every_bit_of_int32():
    x = QTensor([[[2**31 - 2, 2**31 - 3]]], QParams(1.0, 0, "int32"))
    assert max_pool2d(x, (1, 2)).codes.item() == 2**31 - 2


@pytest.mark.parametrize("pool", [max_pool2d, avg_pool2d])
def test_bad_input_is_explained(pool):
    x = QTensor(torch.ones(1, 2, 2), GRID)
    with pytest.raises(ValueError, match="several grids"):
        pool(QTensor(x.codes, QParams([1.0, 2.0], 0, "uint8", axis=-1)), 2)
    with pytest.raises(ValueError, match="3×3 does not fit"):
        pool(x, 3)
    with pytest.raises(ValueError, match="over half"):
        pool(x, 2, padding=2)
    with pytest.raises(ValueError, match=r"kernel_size = 1\.5"):
        pool(x, 1.5)
    with pytest.raises(TypeError, match="x is of type Tensor"):
        pool(torch.ones(1, 2, 2), 2)
