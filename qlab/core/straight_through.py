"""The made-up slopes that let gradient descent see through a staircase."""

from typing import Any

import torch
from torch import Tensor


class StraightThrough(torch.autograd.Function):
    """x̂ = s · clamp(round(x / s), fewest, most), differentiated as if round had a slope of 1.

                  ∂x̂/∂x    ∂x̂/∂s
        rounded     1      round(x / s) − x / s
        clipped     0      fewest or most

    The second column is the learned step size of Esser and others (2019).
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, scale: Tensor, fewest: Tensor, most: Tensor) -> Tensor:
        exact = x * (1 / scale)
        rounded = exact.round()
        steps = rounded.clamp(fewest, most)
        inside = steps == rounded
        by_scale = steps - exact.where(inside, 0) if ctx.needs_input_grad[1] else None
        ctx.save_for_backward(inside, by_scale)
        return scale * steps

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inside, by_scale = ctx.saved_tensors
        # Autograd sums the second over all the values that share a scale.
        for_scale = None if by_scale is None else upstream * by_scale
        return upstream.where(inside, 0), for_scale, None, None
