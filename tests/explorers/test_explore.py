import re

import numpy as np
import pytest
import torch

import qlab

WEIGHT = torch.randn(6, 70, generator=torch.Generator().manual_seed(0))


def sqnr(explorer):
    return float(re.search(r"SQNR (\S+) dB", explorer.caption)[1])


@pytest.mark.parametrize("per", ["tensor", "channel", "group"])
@pytest.mark.parametrize("scheme", ["affine", "symmetric"])
def test_the_line_to_copy_makes_the_qparams_that_the_caption_describes(per, scheme):
    explorer = qlab.explore(WEIGHT, per=per, scheme=scheme, clip=0.7, bits=4)
    copied = eval(explorer.caption.splitlines()[-1], {"qlab": qlab, "x": WEIGHT})
    assert copied == explorer.qparams
    assert sqnr(explorer) == round(qlab.measure_error(WEIGHT, copied).sqnr, 1)


def test_the_ruler_is_the_grid():
    explorer = qlab.explore([-1.0, 0.3, 2.5])
    assert set(explorer._ruler.ticks.get_xdata()) == {-1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5}


@pytest.mark.parametrize("clip", [0.02, 1.0])
def test_a_sample_of_a_large_tensor_misses_no_outlier(clip):
    x = torch.randn(1_000_000, generator=torch.Generator().manual_seed(1))
    x[[5, 77]] = torch.tensor([900.0, -400.0])
    explorer = qlab.explore(x, clip=clip, bits=8)
    assert "estimated" in explorer.caption
    # Four standard errors of a mean of 16,000 squared errors are 0.2 dB.
    assert sqnr(explorer) == pytest.approx(qlab.measure_error(x, explorer.qparams).sqnr, abs=0.25)


@pytest.mark.parametrize(
    "x",
    [3.0, [0.0, 0.0], [5.0] * 8, [1e-30, 2e-30], [-3e38, 3e38], np.arange(9), WEIGHT.bfloat16()],
    ids=["0-d", "zeros", "constant", "tiny", "huge", "integers", "bfloat16"],
)
def test_awkward_tensors_are_drawn(x):
    explorer = qlab.explore(x)
    for per in ("tensor", "channel", "group"):
        assert "SQNR" in explorer.set(per=per).caption


def test_a_module_offers_its_weights_first_and_no_counters():
    options = qlab.explore(qlab.data.load_network().stem)._controls["tensor"].options
    assert options[0] == "conv.weight" and "norm.num_batches_tracked" not in options


def test_one_bad_tensor_spoils_only_its_own_picture():
    explorer = qlab.explore({"<b>bad</b>": torch.tensor([1.0, torch.nan]), "good": torch.ones(3)})
    assert "&lt;b&gt;bad&lt;/b&gt; has 1 NaN" in explorer._caption.value
    assert "SQNR" in explorer.set(tensor="good").caption


@pytest.mark.parametrize(
    ("x", "message"), [([], "no values"), (torch.nn.ReLU(), "ReLU holds no float tensors")]
)
def test_nothing_to_explore_is_an_error(x, message):
    with pytest.raises(ValueError, match=message):
        qlab.explore(x)
