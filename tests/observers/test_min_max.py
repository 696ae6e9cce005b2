import math

import pytest
import torch

import qlab
from benchmarks.observers import agree, fed
from qlab.observers import MinMaxObserver, MovingAverageObserver
from tests.needs import need_module, need_torch_quantized


def batches():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(3, 4, 5, generator=generator) * (1 + i % 3) + i % 2 for i in range(6)]


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("axis", [None, 1, -1])
def test_min_max_is_choose_qparams_on_all_the_data(axis, symmetric):
    options = {"symmetric": symmetric, "axis": axis}
    observer = fed(MinMaxObserver("uint4", **options), *batches())
    expected = qlab.choose_qparams(torch.cat(batches()), "uint4", **options)
    assert observer.calculate_qparams() == expected


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("scheme", ["affine", "symmetric"])
@pytest.mark.parametrize(
    ("ours", "theirs", "axis"),
    [
        (MinMaxObserver, "MinMaxObserver", None),
        (MinMaxObserver, "PerChannelMinMaxObserver", 1),
        (MovingAverageObserver, "MovingAverageMinMaxObserver", None),
        (MovingAverageObserver, "MovingAveragePerChannelMinMaxObserver", 1),
    ],
)
def test_they_agree_with_pytorch(ours, theirs, axis, scheme):
    need_torch_quantized()
    kind = getattr(need_module("torch.ao.quantization"), theirs)
    if axis is None:
        peer = kind(qscheme=getattr(torch, f"per_tensor_{scheme}"))
    else:
        peer = kind(qscheme=getattr(torch, f"per_channel_{scheme}"), ch_axis=axis)
    expected = qlab.QParams(*fed(peer, *batches()).calculate_qparams(), "uint8", axis=axis)
    observer = ours("uint8", symmetric=scheme == "symmetric", axis=axis)
    assert agree(fed(observer, *batches()).calculate_qparams(), expected)


def test_the_moving_average_by_hand():
    observer = MovingAverageObserver("uint2", axis=0, averaging_constant=0.25)
    fed(observer, [[-1.0, 2.0], [0.0, 6.0]], [[-5.0, 10.0], [0.0, 0.0]])
    # The ranges are now −2 to 4, and 0 to 4.5.
    assert observer.calculate_qparams() == qlab.QParams([2.0, 1.5], [1, 0], "uint2", axis=0)


def test_a_tiny_batch_and_then_a_large_one():
    qparams = fed(MinMaxObserver("uint8"), [0, 1e-9], [0, 1e3]).calculate_qparams()
    assert qparams == qlab.QParams(1000 / 255, 0, "uint8")


def test_an_infinity_spoils_no_channel():
    with pytest.warns(UserWarning, match="infinite"):
        observer = fed(MinMaxObserver("uint2", axis=0), [[3.0, math.inf], [6.0, 0.0]])
    assert observer.calculate_qparams().scale.tolist() == [1.0, 2.0]


@pytest.mark.parametrize("kind", [MinMaxObserver, MovingAverageObserver])
@pytest.mark.parametrize(
    ("shape", "words"), [((2, 1), "1 channels on axis 1.*had 3"), ((3,), "no axis 1")]
)
def test_a_batch_with_other_channels_is_refused(kind, shape, words):
    observer = fed(kind(axis=1), torch.ones(2, 3))
    before = observer.calculate_qparams()
    with pytest.raises(ValueError, match=words):
        observer(torch.full(shape, 9.0))
    assert observer.calculate_qparams() == before


@pytest.mark.parametrize("constant", [0, -0.1, 1.5, math.nan, "0.1", None])
def test_a_bad_averaging_constant_is_named(constant):
    with pytest.raises(ValueError, match=f"averaging_constant = {constant!r}"):
        MovingAverageObserver(averaging_constant=constant)
