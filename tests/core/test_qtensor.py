import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qlab import IntType, QParams, QTensor


@pytest.mark.parametrize(
    ("dtype", "codes", "packed"),
    [
        ("uint2", [0, 1, 2, 3, 1], [0b11_10_01_00, 0b01]),
        ("int2", [-2, -1, 0, 1], [0b01_00_11_10]),
        ("int4", [-8, 7, -1], [0x78, 0x0F]),
        ("uint3", [7, 0, 5], [0b01_000_111, 0b1]),
        ("int16", [-2], [0xFE, 0xFF]),
    ],
)
def test_packed_bytes_by_hand(dtype, codes, packed):
    assert list(QTensor(codes, QParams(1, 0, dtype)).pack()) == packed


@given(st.data(), st.sampled_from([2, 3, 4, 8, 12, 16]), st.booleans())
def test_unpack_undoes_pack(data, bits, signed):
    dtype = IntType(bits, signed)
    q = QTensor(data.draw(st.lists(st.integers(dtype.qmin, dtype.qmax))), QParams(1, 0, dtype))
    assert QTensor.unpack(q.pack(), q.shape, q.qparams) == q
    assert q.nbytes == len(q.pack()) + 4


def test_bytes_count_scales_and_zero_points():
    groups = QParams(torch.ones(4, 2), 1, "uint4", axis=1, block_size=16)
    assert QTensor(torch.zeros(4, 32), groups).nbytes == 64 + 8 * 4 + 4


def test_bytes_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match="fill 2 bytes, but there are 1"):
        QTensor.unpack(b"\0", [3], QParams(1, 0, "int4"))


@pytest.mark.parametrize("codes", [[8], [0.5], torch.tensor([8], dtype=torch.int8)])
def test_a_code_outside_the_type_is_refused(codes):
    with pytest.raises(ValueError, match="-8 to 7"):
        QTensor(codes, QParams(1, 0, "int4"))


def test_a_code_below_the_zero_point_does_not_wrap():
    assert QTensor([0], QParams(0.5, 200, "uint8")).dequantize().tolist() == [-100]


def test_a_notebook_shows_codes_beside_their_values():
    html = QTensor([[3], [4]], QParams([0.5, 2], [1, 0], "int4", axis=0))._repr_html_()
    assert "per channel along axis 0" in html
    assert "<td>3</td><td>4</td>" in html and "<td>1</td><td>8</td>" in html


@pytest.mark.parametrize("shape", [(), (0,), (1000, 1000)])
def test_any_size_shows_briefly(shape):
    q = QTensor(torch.zeros(shape), QParams(1, 0, "int8"))
    assert len(repr(q)) < 300 and len(q._repr_html_()) < 1000
