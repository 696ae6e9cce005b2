"""The fixed-point and float primitives against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from qlab.engines import Unsupported
from qlab.engines.fixed_point import (
    multiply_once,
    multiply_twice,
    shift_away,
    shift_upward,
    split,
)
from qlab.engines.floats import fma, round_away

INT32 = st.integers(-(2**31), 2**31 - 1)
RATIOS = st.floats(1e-30, 0.999) | st.integers(1, 40).map(lambda n: 2.0**-n)
FLOATS = st.floats(-(2.0**40), 2.0**40, width=32)


def upward(x):
    return math.floor(x + Fraction(1, 2))


def away(x):
    return upward(x) if x >= 0 else -upward(-x)


def double(r):
    return torch.tensor(r, dtype=torch.float64)


@given(st.floats(1e-30, 1e30), st.integers(2, 31))
@example(1 - 2**-40, 31)  # The mantissa rounds up to 2^31.
def test_the_mantissa_fills_its_bits_and_is_the_nearest(r, bits):
    m, n = map(int, split(double(r), bits))
    assert 2 ** (bits - 1) <= m < 2**bits
    assert abs(Fraction(r) * Fraction(2) ** (bits + n) - m) <= Fraction(1, 2)


@pytest.mark.parametrize(("shift", "exact"), [(shift_upward, upward), (shift_away, away)])
@pytest.mark.parametrize("n", [0, 1, 2, 5])
def test_rounding_shifts(shift, exact, n):
    values = range(-100, 101)
    shifted = shift(torch.tensor(values), torch.tensor(n))
    assert shifted.tolist() == [exact(Fraction(v, 2**n)) for v in values]


@given(INT32, RATIOS)
@example(-(2**31), 2.0**-32)
@example(2**31 - 1, 0.999)
def test_once_and_twice(v, r):
    m, n = map(int, split(double(r)))
    high = Fraction(v * m, 2**31)
    assert multiply_once(torch.tensor(v), double(r)) == upward(high / 2**n)
    assert multiply_once(torch.tensor(v), double(r), shift_away) == away(high / 2**n)
    # LiteRT flushes a multiplier below 2^−32 to zero.
    twice = away(Fraction(upward(high), 2**n)) if n <= 31 else 0
    assert multiply_twice(torch.tensor(v), double(r)) == twice


@pytest.mark.parametrize("multiply", [multiply_once, multiply_twice])
def test_multipliers_above_one(multiply):
    assert multiply(torch.tensor([-3, 3, 1]), double([1.5, 1.5, 2**29])).tolist() == [-4, 5, 2**29]
    with pytest.raises(Unsupported, match="overflows"):
        multiply(torch.tensor(4), double(2**29))
    with pytest.raises(Unsupported, match="too large"):
        multiply(torch.tensor(0), double(2**30))


@given(FLOATS | st.integers(-99, 99).map(lambda n: n / 2))
@example(0.5 - 2**-25)
@example(2.0**23 - 0.5)
def test_round_away(x):
    assert int(round_away(torch.tensor(x))) == away(Fraction(x))


@given(FLOATS, FLOATS, FLOATS)
@example(1 + 2**-12, 1 + 2**-12, 2.0**-80)  # In float64 these sums land on a float32 tie.
@example(1 + 2**-12, 1 + 3 * 2**-12, -(2.0**-80))
@example(1 + 2**-23, 1 - 2**-23, 2.0**24 + 2)
def test_fma_gives_the_nearest_float32(a, b, c):
    result = fma(*torch.tensor([a, b, c])).numpy()
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    neighbours = np.nextafter(result, np.float32([-np.inf, np.inf]))
    error, *others = (abs(Fraction(float(x)) - exact) for x in (result, *neighbours))
    assert error <= min(others)
