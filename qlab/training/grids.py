"""Two ways for an activation's grid to keep up while the weights change."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from qlab.core.fake import fake_quantize
from qlab.core.qparams import QParams
from qlab.observers.observer import qparams_between

AVERAGING_CONSTANT = 0.01


class Grid(nn.Module, ABC):
    """Fake-quantizes the tensors of one sharing group."""

    def __init__(self, start: QParams) -> None:
        super().__init__()
        self.dtype = start.dtype

    @property
    @abstractmethod
    def qparams(self) -> QParams:
        """The grid as it stands."""

    def extra_repr(self) -> str:
        return repr(self.qparams)


class LearnedGrid(Grid):
    """The step size is a parameter, and the zero point stays as it was calibrated.

    What is learned is log s. So s stays positive, and one learning rate suits all sizes.
    """

    first_scale: Tensor
    zero_point: Tensor

    def __init__(self, start: QParams) -> None:
        super().__init__(start)
        self.register_buffer("first_scale", start.scale)
        self.register_buffer("zero_point", start.zero_point)
        self.log_growth = nn.Parameter(torch.zeros(()))

    @property
    def scale(self) -> Tensor:
        return self.first_scale * self.log_growth.exp()

    @property
    def qparams(self) -> QParams:
        return QParams(self.scale, self.zero_point, self.dtype)

    def forward(self, x: Tensor) -> Tensor:
        return fake_quantize(x, self.qparams, scale=self.scale)


class ObservedGrid(Grid):
    """The ends follow each training batch's, as a MovingAverageObserver's do. In eval they rest.

    They are a buffer, so that a state_dict holds them.
    """

    ends: Tensor

    def __init__(self, start: QParams) -> None:
        super().__init__(start)
        self.register_buffer("ends", torch.stack(start.range))

    @property
    def qparams(self) -> QParams:
        lo, hi = self.ends.tolist()
        return qparams_between(lo, hi, self.dtype, symmetric=False)

    def forward(self, x: Tensor) -> Tensor:
        return fake_quantize(x, self.qparams)

    def follow(self, lo: Tensor, hi: Tensor) -> None:
        """Move a little way toward one batch's lowest and highest value."""
        self.ends.lerp_(torch.stack([lo, hi]), AVERAGING_CONSTANT)
