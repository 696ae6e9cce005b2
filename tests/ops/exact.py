"""The ops in exact fractions, one element at a time, and random operands to try them on."""

from fractions import Fraction

import numpy as np
import torch
from hypothesis import strategies as st

from qlab import IntType, QParams, QTensor

TYPES = [IntType(bits, signed) for bits in (3, 8, 16) for signed in (False, True)]
TYPES += [IntType(8, signed=True, qmin=-127)]
SCALES = [0.125, 0.25, 0.5, 1.0, 2.0, 0.1, 0.2, 0.3, 0.05, 0.0371, 1.7]


def grid_at(qparams, index):
    """s and z of one element, looked up by its index with no broadcasting."""
    if qparams.axis is None:
        place = ()
    elif qparams.block_size is None:
        place = index[qparams.axis]
    else:
        place = list(index)
        place[qparams.axis] //= qparams.block_size
        place = tuple(place)
    return Fraction(float(qparams.scale[place])), int(qparams.zero_point[place])


def values(q):
    """An array of the fractions that a QTensor stands for."""
    result = np.empty(tuple(q.shape), dtype=object)
    for index in np.ndindex(result.shape):
        s, z = grid_at(q.qparams, index)
        result[index] = s * (int(q.codes[index]) - z)
    return result


def codes(fractions, qparams):
    """The nearest codes, as nested lists. Python rounds a fraction's ties to even."""
    fractions = np.asarray(fractions, dtype=object)
    result = np.empty(fractions.shape, dtype=object)
    for index in np.ndindex(result.shape):
        s, z = grid_at(qparams, index)
        code = round(fractions[index] / s) + z
        result[index] = min(max(code, qparams.dtype.qmin), qparams.dtype.qmax)
    return result.tolist()


def random_codes(shape, qparams, seed=0):
    dtype, generator = qparams.dtype, torch.Generator().manual_seed(seed)
    drawn = torch.randint(dtype.qmin, dtype.qmax + 1, tuple(shape), generator=generator)
    return QTensor(drawn, qparams)


@st.composite
def grids(draw, shape, axes=None, types=TYPES):
    """Per-tensor or per-channel qparams that fit this shape."""
    dtype = draw(st.sampled_from(types))
    axis = draw(
        st.sampled_from([*(range(-len(shape), len(shape)) if axes is None else axes), None])
    )
    count = 1 if axis is None else shape[axis]
    scale = [draw(st.sampled_from(SCALES)) for _ in range(count)]
    zero_point = [draw(st.integers(dtype.qmin, dtype.qmax)) for _ in range(count)]
    return QParams(scale, zero_point, dtype, axis=axis)


@st.composite
def qtensors(draw, shape, axes=None, types=TYPES):
    return random_codes(shape, draw(grids(shape, axes, types)), draw(st.integers(0, 999)))
