"""A linear layer's weight and inputs as two finite matrices, or the reason why they are not."""

from torch import Tensor

from qlab.core.inputs import Values, as_floats, first_value


def as_weight(weight: Values) -> Tensor:
    """The (out, in) weight in float32."""
    w = as_finite(weight, "weight")
    if w.ndim != 2 or not w.numel():
        raise ValueError(f"weight has shape {tuple(w.shape)}. Pass a matrix of shape (out, in).")
    return w


def as_rows(x: Values, weight: Tensor) -> Tensor:
    """Inputs of shape (..., in), as one row for each token."""
    x = as_finite(x, "x")
    if x.shape[-1:] != weight.shape[1:] or not x.numel():
        raise ValueError(
            f"x has shape {tuple(x.shape)}, but a weight of shape {tuple(weight.shape)} reads rows "
            f"of {weight.shape[1]} values. Pass at least one such row, and the weight as (out, in)."
        )
    return x.reshape(-1, weight.shape[1])


def as_finite(values: Values, name: str) -> Tensor:
    floats = as_floats(values, name)
    if floats.numel() and any(end.isinf() for end in floats.aminmax()):
        raise ValueError(
            f"{name} holds {first_value(floats, floats.isinf())}, which would spoil every sum "
            "that it is in. Pass finite values."
        )
    return floats
