"""Matrix products and convolutions: sum in integers, add the bias, and rescale once."""

from torch import Tensor

from qlab.core.qparams import FLOAT32, QParams
from qlab.core.qtensor import QTensor
from qlab.ops.accumulate import (
    INT32,
    as_accumulator,
    conv2d_accumulator,
    linear_accumulator,
    matmul_accumulator,
)
from qlab.ops.bias import Bias, bias_codes
from qlab.ops.product_scales import conv2d_scale, linear_scale, matmul_scale
from qlab.ops.rescale import onto_grid
from qlab.ops.windows import Pair


def matmul(a: QTensor, b: QTensor, qparams: QParams | None = None) -> QTensor:
    """a @ b: round(acc · s_a · s_b / s_o) + z_o, where acc = Σ(q_a − z_a)(q_b − z_b).

    Shapes follow `torch.matmul`. Each row of a and each column of b may have its own
    scale. Without `qparams` the result is acc itself, in int32 with scale s_a · s_b.

    >>> a = QTensor([[4, 6]], QParams(0.5, 3, "uint3"))
    >>> matmul(a, QTensor([[2], [-1]], QParams(0.25, 0, "int3")))
    QTensor([[-1]], QParams(scale=0.125, zero_point=0, dtype='int32'))
    """
    return finish(matmul_accumulator(a, b), matmul_scale(a, b), qparams)


def linear(
    x: QTensor, weight: QTensor, bias: Bias | None = None, qparams: QParams | None = None
) -> QTensor:
    """x @ weight.T + bias: round(acc · s_x · s_w / s_o) + z_o.

        acc = Σ(q_x − z_x)(q_w − z_w) + round(bias / (s_x · s_w))

    The weight is (out, in), per tensor or with axis=0. The bias is floats or a QTensor.
    Without `qparams` the result is acc itself, in int32 with scale s_x · s_w. That scale
    is rounded to float32, so requantizing later can be one code off giving `qparams` now.

    >>> x = QTensor([255, 255], QParams(1.0, 0, "uint8"))
    >>> weight = QTensor([[127, 127]], QParams(1.0, 0, "int8"))
    >>> linear(x, weight, [30.0]).codes.tolist()
    [64800]
    >>> linear(x, weight, [30.0], QParams(512.0, 0, "uint8")).codes.tolist()
    [127]
    """
    acc, scale = linear_accumulator(x, weight), linear_scale(x, weight)
    if bias is not None:
        acc = as_accumulator(acc.add_(bias_codes(bias, scale, weight.shape[0])))
    return finish(acc, scale, qparams)


def conv2d(
    x: QTensor,
    weight: QTensor,
    bias: Bias | None = None,
    qparams: QParams | None = None,
    *,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> QTensor:
    """`linear` on every window of x: round(acc · s_x · s_w / s_o) + z_o.

    Shapes and options are those of `torch.nn.Conv2d`, with "same" and "valid" too.
    The padding is the value 0.0, which is the code z_x.

    >>> pixel = QTensor([[[110]]], QParams(0.1, 100, "uint8"))  # 1.0
    >>> ones = QTensor([[[[1] * 3] * 3]], QParams(1.0, 0, "int8"))
    >>> conv2d(pixel, ones, padding=1).dequantize()
    tensor([[[1.]]])
    """
    acc = conv2d_accumulator(
        x, weight, stride=stride, padding=padding, dilation=dilation, groups=groups
    )
    scale = conv2d_scale(x, weight, groups)
    if bias is not None:
        acc = as_accumulator(acc.add_(bias_codes(bias, scale, weight.shape[0], trailing_axes=2)))
    return finish(acc, scale, qparams)


def finish(acc: Tensor, scale: Tensor, qparams: QParams | None) -> QTensor:
    if qparams is None:
        return QTensor(acc.int(), accumulator_qparams(scale, acc))
    return onto_grid(acc.double().mul_(scale), qparams)


def accumulator_qparams(scale: Tensor, acc: Tensor) -> QParams:
    """s_x · s_w in the smallest layout that holds it: one, one a channel, or one an element."""
    if ((scale < FLOAT32.tiny) | (scale > FLOAT32.max)).any():
        raise OverflowError(
            f"The product of the scales, from {scale.min():.3g} to {scale.max():.3g}, is beyond "
            "float32, so the accumulator can't be returned. Pass qparams for the output."
        )
    changing = [axis for axis in range(-scale.ndim, 0) if scale.shape[axis] != 1]
    if not changing:
        return QParams(scale, 0, INT32)
    if len(changing) == 1:
        return QParams(scale.flatten(), 0, INT32, axis=acc.ndim + changing[0])
    return QParams(scale.expand(acc.shape), 0, INT32, axis=acc.ndim - 1, block_size=1)
