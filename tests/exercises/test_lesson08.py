"""Any correct per-channel answer passes, and the answers are those of qlab's own ops."""

import numpy as np
import pytest
import torch

import qlab
from qlab import QParams, QTensor


def add_by_moving_axes(qa, sa, axis_a, qb, sb, axis_b):
    a = (qa.movedim(axis_a, -1) * sa.double()).movedim(-1, axis_a)
    b = (qb.movedim(axis_b, -1) * sb.double()).movedim(-1, axis_b)
    return (a + b).round().clamp(-128, 127)


def add_by_shifting_axes(qa, sa, axis_a, qb, sb, axis_b):
    rank, total = max(qa.ndim, qb.ndim), 0
    for q, s, axis in [(qa, sa, axis_a), (qb, sb, axis_b)]:
        shifted = axis % q.ndim + rank - q.ndim
        total = total + q * s.view([-1 if i == shifted else 1 for i in range(rank)])
    return total.round().clip(-128, 127).char()


def add_in_numpy(qa, sa, axis_a, qb, sb, axis_b):
    a = np.apply_along_axis(lambda run: run * sa, axis_a, qa.astype(float))
    b = np.apply_along_axis(lambda run: run * sb, axis_b, qb.astype(float))
    return np.clip(np.rint(a + b), -128, 127)


def product_by_transposing(qa, sa, za, qb, sb, zb):
    return (qa.T.long() - za).T * (qb.long() - zb), torch.outer(sa, sb)


def product_in_four_terms(qa, sa, za, qb, sb, zb):
    qa, qb, za, zb = qa.double(), qb.double(), za.double().unsqueeze(1), zb.double()
    return [qa * qb - za * qb - zb * qa + za * zb, sa.double().unsqueeze(1) * sb]


def product_in_numpy(qa, sa, za, qb, sb, zb):
    return (qa.astype(int) - za.reshape(-1, 1)) * (qb.astype(int) - zb), np.outer(sa, sb)


@pytest.mark.parametrize(
    ("id", "answer"),
    [
        ("channel-add", add_by_moving_axes),
        ("channel-add", add_by_shifting_axes),
        ("channel-add", add_in_numpy),
        ("channel-product", product_by_transposing),
        ("channel-product", product_in_four_terms),
        ("channel-product", product_in_numpy),
        ("hide-the-axis-bug", (3, 5, 3)),
        ("hide-the-axis-bug", torch.Size([3, 1])),
    ],
)
def test_other_right_answers_pass(id, answer):
    verdict = qlab.exercise(id).check(answer)
    assert verdict, verdict


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ([3], "0 of 3 values wrong"),
        ([2, 3], "raises an error"),
        ([3, 2], "don't broadcast"),
        ([1, 3], "gives it away"),
        ([3, 10**9, 3], "from 1 to 16"),
        ([3, 0.5, 3], "whole number"),
    ],
)
def test_the_puzzle_says_why_a_shape_hides_nothing(shape, reason):
    verdict = qlab.exercise("hide-the-axis-bug").check(shape)
    assert verdict.state == "wrong" and reason in verdict.message


def test_the_references_give_the_codes_of_qlabs_ops():
    add, product = qlab.exercise("channel-add"), qlab.exercise("channel-product")
    for probe in add.probes:
        qa, sa, axis_a, qb, sb, axis_b = probe.values()
        a = QTensor(qa, QParams(sa, 0, "int8", axis=axis_a))
        b = QTensor(qb, QParams(sb, 0, "int8", axis=axis_b))
        assert add.reference(**probe).equal(qlab.add(a, b, QParams(1.0, 0, "int8")).codes)
    for probe in product.probes:
        qa, sa, za, qb, sb, zb = probe.values()
        a = QTensor(qa, QParams(sa, za, "uint8", axis=0))
        b = QTensor(qb, QParams(sb, zb, "uint8", axis=1))
        integers, scales = product.reference(**probe)
        own_grid = QParams(scales, 0, "int32", axis=1, block_size=1)
        assert integers.equal(qlab.mul(a, b, own_grid).codes)


def test_the_axes_by_hand_are_where_broadcasting_puts_the_scales():
    axes = []
    for shape, axis in [((3, 5, 5), 0), ((5, 5), -1), ((3, 5, 1), -2)]:
        qparams = QParams(torch.arange(1.0, shape[axis] + 1), 0, "int8", axis=axis)
        scales = qparams.broadcast_to(shape)[0].expand(8, 3, 5, 5)
        axes += [i for i in range(4) if scales.diff(dim=i).any()]
    assert qlab.exercise("axes-by-hand").check(axes)
