import pytest
import torch

import qlab
from qlab import QParams


def sample(*shape):
    generator = torch.Generator().manual_seed(0)
    x, upstream = (torch.randn(shape, generator=generator) for _ in range(2))
    return (3 * x).requires_grad_(), upstream


def assert_same_gradients(ours, theirs, upstream, x, scale):
    assert ours.equal(theirs)
    ours, theirs = (torch.autograd.grad(each, [x, scale], upstream) for each in (ours, theirs))
    assert ours[0].equal(theirs[0])
    assert 0 < ours[0].count_nonzero() < x.numel()
    # Each term has a few float32 roundings, on at most 8 steps.
    slack = 2**-20 * 8 * float(upstream.abs().sum())
    torch.testing.assert_close(ours[1], theirs[1], rtol=0, atol=slack)


@pytest.mark.parametrize(("dtype", "z"), [("int3", 0), ("int3", 1), ("uint3", 5)])
def test_one_scale_has_pytorchs_gradient(dtype, z):
    (x, upstream), scale = sample(200), torch.tensor([0.37], requires_grad=True)
    grid = QParams(1.0, z, dtype)
    limits = grid.dtype.qmin, grid.dtype.qmax
    theirs = torch._fake_quantize_learnable_per_tensor_affine(
        x, scale, torch.tensor([float(z)]), *limits
    )
    assert_same_gradients(qlab.fake_quantize(x, grid, scale=scale), theirs, upstream, x, scale)


def test_a_negative_zero_point_clips_where_the_forward_pass_does():
    # PyTorch 2.13's learnable op reads z = −1 as 0 on the way back, so its plain op judges.
    (x, upstream), scale = sample(200), torch.tensor(0.37, requires_grad=True)
    ours = qlab.fake_quantize(x, QParams(1.0, -1, "int3"), scale=scale)
    theirs = torch.fake_quantize_per_tensor_affine(x, 0.37, -1, -4, 3)
    assert torch.equal(*(torch.autograd.grad(each, x, upstream)[0] for each in (ours, theirs)))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_channels_have_pytorchs_gradient(axis):
    (x, upstream), z = sample(3, 3, 3), torch.tensor([0.0, 3.0, 6.0])
    scale = torch.tensor([0.3, 0.7, 1.1], requires_grad=True)
    ours = qlab.fake_quantize(x, QParams(scale, z, "uint3", axis=axis), scale=scale)
    theirs = torch._fake_quantize_learnable_per_channel_affine(x, scale, z, axis % 3, 0, 7)
    assert_same_gradients(ours, theirs, upstream, x, scale)


def test_each_group_sums_its_own_slopes():
    scale = torch.tensor([[0.5, 2.0]], requires_grad=True)
    grid = QParams(scale, 0, "int3", axis=1, block_size=2)
    qlab.fake_quantize([[0.375, float("inf"), -1.5]], grid, scale=scale).sum().backward()
    assert scale.grad.tolist() == [[(1 - 0.75) + 3, -1 + 0.75]]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("int_type", ["uint2", "int8", "uint16", "int32"])
def test_asking_for_a_gradient_changes_no_value(dtype, int_type):
    x = torch.cat([torch.arange(-40, 40) * 0.05, torch.tensor([6e4, -torch.inf])]).to(dtype)
    grid = QParams(0.1, 3, int_type)
    expected = qlab.quantize(x, grid).dequantize()
    result = qlab.fake_quantize(x.requires_grad_(), grid)
    result.sum().backward()
    assert result.equal(expected) and x.grad.dtype == dtype


@pytest.mark.parametrize(
    ("scale", "message"),
    [(0.5, "not a tensor"), (torch.ones(2), r"shape \(2,\)"), (torch.tensor(-0.1), "positive")],
)
def test_a_bad_scale_is_named(scale, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qlab.fake_quantize([1.0], QParams(0.5, 0, "int3"), scale=scale)
