from bisect import bisect_left
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import torch

from benchmarks.observers import agree, agrees_on, fed, growing, pytorch_qparams, values, varied
from qlab.observers import HistogramObserver, greedy
from qlab.observers.observer import qparams_between
from tests.needs import need_module, need_torch_quantized


@pytest.fixture
def pytorch():
    need_torch_quantized()
    need_module("torch.ao.quantization")


def test_it_chooses_as_pytorch_does_in_99_percent_of_300_trials(pytorch):
    affine, symmetric = np.sum([agrees_on(varied(seed)) for seed in range(300)], axis=0)
    assert affine >= 297 and symmetric >= 297


def test_on_a_growing_range_it_mostly_chooses_as_pytorch_does_given_all_at_once(pytorch):
    same = 0
    for batches in map(growing, range(24)):
        ours = fed(HistogramObserver(), *batches).calculate_qparams()
        same += agree(ours, pytorch_qparams(torch.cat(batches)))
    assert same >= 18


def test_a_path_by_hand():
    """With 200,000 values a sliver is two of them, and the end that gains more bins moves."""
    counts = [1, 0, 0, 1, 199_995, 1, 1, 1]
    path = greedy.trims(np.cumsum(counts).tolist())
    assert list(path) == [(3, 7), (3, 5), (3, 3)]


@pytest.mark.parametrize("name", ["bell", "after ReLU", "one outlier"])
def test_the_steps_replay_the_search(name):
    x = values(name)
    observer = fed(HistogramObserver("int4"), x)
    *accepted, refused = steps = observer.greedy_steps()
    assert (steps[0].lo, steps[0].hi) == (x.min(), x.max())
    assert all(a.lo <= b.lo < b.hi <= a.hi for a, b in pairwise(steps))
    assert all(step.mse == observer.error_parts(step.lo, step.hi).mse for step in steps)
    assert all(b.accepted and b.mse <= a.mse for a, b in pairwise(accepted[1:]))
    assert not refused.accepted and refused.mse > accepted[-1].mse
    kept = qparams_between(accepted[-1].lo, accepted[-1].hi, observer.dtype, False)
    assert observer.calculate_qparams() == kept


def test_fewer_levels_make_it_clip_more():
    observers = (fed(HistogramObserver(f"uint{bits}"), values("after ReLU")) for bits in (2, 4, 8))
    two, four, eight = (observer.calculate_qparams().range[1] for observer in observers)
    assert two < 0.8 * four and four < 0.8 * eight


@pytest.mark.parametrize("ones", [1, 50_000, 99_999])
def test_two_values_take_a_handful_of_turns(ones):
    observer = fed(HistogramObserver("uint8"), torch.arange(100_000) < ones)
    with mock.patch.object(greedy, "bisect_left", wraps=bisect_left) as turns:
        qparams = observer.calculate_qparams()
    assert 0 < turns.call_count <= 4
    assert qparams.scale == pytest.approx(2047 / 2048 / 255)
