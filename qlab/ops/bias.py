"""A layer's bias, as integers that can join its accumulator."""

import torch
from torch import Tensor

from qlab.core.inputs import Values, as_floats, first_value
from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.ops.accumulate import INT32, fits_int32, past_int32
from qlab.ops.rescale import scale_of, steps_of

Bias = Values | QTensor


def bias_codes(bias: Bias, scale: Tensor, channels: int, *, trailing_axes: int = 0) -> Tensor:
    """round(bias / (s_x · s_w)) in int64: the bias, counted in the accumulator's own steps.

    The result broadcasts against an accumulator with `trailing_axes` after its channels.
    """
    values, bias_scale = bias_parts(bias, channels)
    shape = (-1, *[1] * trailing_axes)
    values, bias_scale = values.reshape(shape), bias_scale.reshape(shape)
    codes = (values * bias_scale / scale).round()
    if isinstance(bias, QTensor):
        # float32 is as near as a QTensor can get to s_x · s_w: such codes are meant as they are.
        codes = torch.where(bias_scale == scale.float(), values, codes)
    if not fits_int32(codes):
        raise OverflowError(
            f"The bias does not fit in int32: in steps of s_x · s_w it is "
            f"{first_value(codes, past_int32(codes))}, and the limit is {INT32.qmax}. The scales "
            "are too fine for a bias this large. Give the weight a wider scale."
        )
    return codes.long()


def bias_parts(bias: Bias, channels: int) -> tuple[Tensor, Tensor]:
    """The bias as two float64 factors: its steps and their scale, or its values and 1."""
    if isinstance(bias, QParams):
        raise TypeError(f"bias = {bias} is a grid. Pass the output's grid as qparams=...")
    if str(getattr(bias, "dtype", "")).removeprefix("torch.") == "int32":
        raise TypeError(
            "bias holds bare int32 numbers, which could be codes or values. Pass values as "
            "floats, or codes as QTensor(codes, QParams(s_x * s_w, 0, 'int32'))."
        )
    if isinstance(bias, QTensor):
        values, scale = steps_of(bias), scale_of(bias)
    else:
        values = as_floats(bias, "bias").double()
        scale = values.new_ones(())
    if values.shape not in ((), (channels,)):
        raise ValueError(
            f"bias has shape {tuple(values.shape)}, but the weight has {channels} output "
            f"channels. Pass one value for each, in shape ({channels},)."
        )
    return values, scale
