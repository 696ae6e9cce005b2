"""A tensor of any size as a fixed number of values, so that a slider costs the same on all."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qlab.core.error import squared_errors
from qlab.core.qparams import QParams
from qlab.core.quantize import quantize

SIZE = 20_000
TAIL = 2_000


@dataclass(frozen=True)
class Sample:
    """Some of a tensor's values, each with the share of the tensor that it stands for."""

    places: Tensor  # Indices into the flattened tensor.
    values: Tensor
    shares: Tensor

    def mean(self, each: Tensor) -> float:
        return float(self.shares @ each.double())

    def error(self, qparams: QParams) -> tuple[float, float, float]:
        """The rounding and the clipping part of the MSE, and the share clipped."""
        squared, clipped = squared_errors(self.values, quantize(self.values, qparams))
        return self.mean(squared * ~clipped), self.mean(squared * clipped), self.mean(clipped)


def sample_of(x: Tensor) -> Sample:
    """All of a small tensor. Of a large one, both tails and a random draw from the rest.

    A few extreme values can make most of the error, and a plain draw would miss them.
    """
    flat, count = x.flatten(), x.numel()
    if count <= SIZE:
        return Sample(torch.arange(count), flat, torch.full([count], 1 / count).double())
    tails = torch.cat([flat.topk(TAIL, largest=end).indices for end in (False, True)]).unique()
    drawn = torch.randint(count, [SIZE - len(tails)], generator=torch.Generator().manual_seed(0))
    drawn = drawn[~torch.isin(drawn, tails)]
    stands_for = [
        torch.ones(len(tails)),
        torch.full(drawn.shape, (count - len(tails)) / len(drawn)),
    ]
    places = torch.cat([tails, drawn])
    return Sample(places, flat[places], torch.cat(stands_for).double() / count)
