"""Move the size of an outlier channel out of the activations and into the weights.

This is SmoothQuant, by Xiao, Lin, Seznec, Wu, Demouth and Han (2022).
"""

from torch import Tensor

from qlab.core.inputs import Values
from qlab.language.operands import as_rows, as_weight


def smoothing_factors(weight: Values, x: Values, *, alpha: float = 0.5) -> Tensor:
    """For each input channel, f = max|x|^α / max|w|^(1 − α). Then (x / f) · (w · f)ᵀ = x · wᵀ.

    At α = 1 all channels of x / f reach equally far, and at α = 0 all columns of w · f do.
    A channel whose inputs or weights are all zero gets f = 1.

    >>> smoothing_factors([[1.0, 4.0]], [[64.0, 1.0], [-3.0, 0.5]])
    tensor([8.0000, 0.5000])
    """
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha = {alpha} is not a share. Use a number from 0 to 1, such as 0.5.")
    w = as_weight(weight)
    x_reach, w_reach = as_rows(x, w).abs().amax(0), w.abs().amax(0)
    factors = x_reach**alpha / w_reach ** (1 - alpha)
    return factors.where((x_reach > 0) & (w_reach > 0), 1)
