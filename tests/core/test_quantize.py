from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import qlab
from qlab import QParams

INF = float("inf")


@given(st.integers(-4000, 4000), st.integers(-6, 3), st.integers(2, 8), st.integers(-2, 1))
def test_codes_equal_exact_arithmetic(eighths, exponent, bits, z):
    s = Fraction(2) ** exponent
    x = Fraction(eighths, 8) * s
    code = min(max(round(x / s) + z, -(2 ** (bits - 1))), 2 ** (bits - 1) - 1)
    q = qlab.quantize_per_tensor(float(x), float(s), z, f"int{bits}")
    assert (int(q.codes), float(q.dequantize())) == (code, s * (code - z))


@given(st.floats(2**-20, 2**20, width=32), st.integers(0, 255))
def test_every_level_gets_its_own_code_back(s, z):
    q = qlab.QTensor(torch.arange(256), QParams(s, z, "uint8"))
    assert qlab.quantize(q.dequantize(), q.qparams) == q


def test_infinities_saturate_on_every_path():
    x = [[INF, 1e20, -INF]]
    for qparams in [
        QParams(0.1, 3, "int8"),
        QParams([0.1], [3], "int8", axis=0),
        QParams([[0.1, 0.2]], 3, "int8", axis=1, block_size=2),
    ]:
        assert qlab.quantize(x, qparams).codes.tolist() == [[127, 127, -128]]


def test_nan_is_counted_and_located():
    with pytest.raises(ValueError, match=r"2 NaN among its 4 values, the first at index \[0, 1\]"):
        qlab.quantize_per_tensor([[1, np.nan], [np.nan, 2]], 1, 0, "int8")


@pytest.mark.parametrize(
    "x",
    [
        [0.5, -1.5],
        *(torch.tensor([0.5, -1.5], dtype=t) for t in (torch.half, torch.bfloat16, torch.double)),
        torch.tensor([0.5, -1.5], requires_grad=True),
        torch.tensor([[0.5, 9], [-1.5, 9]])[:, 0],
        np.array([-1.5, 0.5])[::-1],
        np.array([0.5, -1.5], dtype=">f4"),
        np.array([0.5, -1.5], dtype=np.longdouble),
        np.frombuffer(np.float32([0.5, -1.5]).tobytes(), np.float32),
    ],
)
@pytest.mark.filterwarnings("error")
def test_any_kind_of_input_works_and_is_left_alone(x):
    assert qlab.quantize_per_tensor(x, 0.5, 1, "int8").codes.tolist() == [2, -2]
    assert [v if isinstance(v, float) else v.item() for v in x] == [0.5, -1.5]


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_empty_and_scalar_tensors_keep_their_shape(shape):
    assert qlab.fake_quantize(torch.ones(shape), QParams(1, 0, "int8")).shape == shape


@pytest.mark.parametrize("x", ["1.5", None, [1j], qlab.quantize_per_tensor(1, 1, 0, "int8")])
def test_what_is_not_real_numbers_is_refused(x):
    with pytest.raises(TypeError, match=r"real numbers|already quantized"):
        qlab.quantize_per_tensor(x, 1, 0, "int8")


@pytest.mark.parametrize(
    ("axis", "message"),
    [(1, "3 scales for axis 1 .* 4 channels.*axis=0 would fit"), (5, "axis 5 .* 2 axes.*axis=0")],
)
def test_a_wrong_axis_is_told_which_would_fit(axis, message):
    with pytest.raises(ValueError, match=message):
        qlab.quantize_per_channel(torch.ones(3, 4), [1, 2, 3], [0, 0, 0], axis, "int8")


def test_the_last_group_may_be_short():
    qparams = QParams([[1, 0.5, 0.25]], [[0, 1, 2]], "int8", axis=-1, block_size=2)
    assert qlab.quantize(torch.ones(1, 5), qparams).codes.tolist() == [[1, 1, 3, 3, 6]]
    with pytest.raises(ValueError, match=r"need scales of shape \(1, 4\).*\(1, 3\)"):
        qlab.quantize(torch.ones(1, 7), qparams)


def test_the_gradient_is_pytorchs():
    x = torch.tensor([-9.0, -2.2, 0.3, 1.7, 1.8, INF], requires_grad=True)
    ours = qlab.fake_quantize(x, QParams(0.5, 0, "int3"))
    theirs = torch.fake_quantize_per_tensor_affine(x[:-1], 0.5, 0, -4, 3)
    assert ours.tolist() == [*theirs.tolist(), 1.5]
    assert torch.autograd.grad(ours.sum(), x)[0].equal(torch.autograd.grad(theirs.sum(), x)[0])
