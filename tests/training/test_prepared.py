import copy
from functools import cache

import pytest
import torch
from torch import nn

import qlab
from qlab.training import prepare

X = torch.randn(64, 4, generator=torch.Generator().manual_seed(0))
both_kinds = pytest.mark.parametrize("learn_steps", [True, False])


class Branches(nn.Module):
    """A shared grid, a layer used twice, an op that stays in float, and a nested output."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.norm, self.last = nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 4)

    def forward(self, x):
        y = x + self.first(self.first(x).relu())
        return {"y": self.last(self.norm(y)), "aside": x.sin()}


def small(**options):
    return prepare(Branches(), X, **{"bits": 4, "progress": False, **options})


def train(prepared, updates=20):
    optimizer, losses = torch.optim.Adam(prepared.parameters(), 0.02), []
    for _ in range(updates):
        loss = (prepared(X)["y"] - X).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def grids(prepared):
    return [grid.qparams for grid in prepared.grids]


@cache
def images():
    return qlab.data.load_images("calibration")[0][:40]


def test_it_starts_as_post_training_quantization_ends():
    network, options = qlab.data.load_network(), {"bits": 4, "progress": False}
    prepared = prepare(network, images(), **options)
    result = prepared(images())
    assert result.equal(qlab.quantize_model(network, images(), **options)(images()))
    result.square().sum().backward()
    assert len(list(prepared.parameters())) == 2 * 8 + len(prepared.grids)
    assert all(parameter.grad.any() for parameter in prepared.parameters())
    assert not prepared.convert().lower().in_float


@both_kinds
@pytest.mark.parametrize(
    "options",
    [{}, {"granularity": "tensor", "keep_float": "last"}, {"weights_only": True, "granularity": 2}],
)
def test_what_was_trained_is_what_is_converted(learn_steps, options):
    prepared = small(learn_steps=learn_steps, **options)
    losses = train(prepared)
    assert losses[-1] < losses[0] / 2
    trained, converted = prepared.eval()(X), prepared.convert()(X)
    assert trained["y"].equal(converted["y"]) and not converted["y"].requires_grad
    assert trained["aside"].equal(X.sin())


def test_training_changes_neither_the_original_nor_an_earlier_conversion():
    model = Branches()
    expected, prepared = model(X)["y"], prepare(model, X, progress=False)
    early = prepared.convert()
    before = early(X)["y"]
    train(prepared)
    assert model(X)["y"].equal(expected) and early(X)["y"].equal(before)
    assert not prepared.convert()(X)["y"].equal(before)


def test_every_step_size_is_learned():
    prepared = small()
    before = grids(prepared)
    train(prepared)
    for old, new in zip(before, grids(prepared), strict=True):
        assert old.scale != new.scale and old.zero_point == new.zero_point


def test_observers_move_once_a_batch_in_training_and_freeze_in_eval():
    x = torch.tensor([[0.0], [15.0]])
    prepared = prepare(nn.Linear(1, 1), x, bits=4, learn_steps=False, progress=False)
    before = grids(prepared)
    prepared.eval()(101 * x)
    assert grids(prepared) == before
    prepared.train()(101 * x)
    assert float(grids(prepared)[0].scale) == pytest.approx(1 + 0.01 * 100)


@both_kinds
@pytest.mark.filterwarnings("ignore::FutureWarning")  # torch's own, when a graph is copied
def test_a_checkpoint_and_a_copy_hold_everything(learn_steps):
    prepared, fresh = small(learn_steps=learn_steps), small(learn_steps=learn_steps)
    train(prepared)
    expected, twin = prepared.eval()(X)["y"], copy.deepcopy(prepared)
    fresh.load_state_dict(prepared.state_dict())
    train(prepared.train())
    for each in (fresh.eval(), twin):
        assert each(X)["y"].equal(expected) and each.convert()(X)["y"].equal(expected)


def test_a_refused_batch_moves_no_grid():
    prepared = small(learn_steps=False)
    before = grids(prepared)
    with torch.no_grad():
        prepared.get_parameter("graph_module.last.weight")[0, 0] = torch.nan
    with pytest.raises(ValueError, match=r"(?s)'last'.*NaN.*learning rate"):
        prepared(50 * X)
    with pytest.raises(ValueError, match="shape"):
        prepared(X[:, :3])
    assert grids(prepared) == before


def test_saving_the_whole_model_is_refused_before_anyone_relies_on_it(tmp_path):
    prepared = qlab.training.prepare(torch.nn.Linear(2, 1), torch.eye(2), progress=False)
    with pytest.raises(TypeError, match="state_dict"):
        torch.save(prepared, tmp_path / "model.pt")
