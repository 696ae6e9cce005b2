"""Which pairs of tensors a matrix product or a convolution can take."""

from qlab.core.inttype import is_whole
from qlab.core.qtensor import QTensor
from qlab.ops.rescale import check_quantized
from qlab.ops.windows import check_images


def check_matmul(a: QTensor, b: QTensor) -> None:
    check_factor(a, "a")
    check_factor(b, "b")
    shapes = f"a has shape {tuple(a.shape)} and b has {tuple(b.shape)}"
    rows = b.shape[max(len(b.shape) - 2, 0)]
    if a.shape[-1] != rows:
        raise ValueError(
            f"{shapes}: {a.shape[-1]} columns meet {rows} rows. For a @ b they must be equal. "
            "If b is an (out, in) weight, use linear(a, b)."
        )
    batches = zip(reversed(a.shape[:-2]), reversed(b.shape[:-2]), strict=False)
    if any(m != n and 1 not in (m, n) for m, n in batches):
        raise ValueError(f"{shapes}. The axes before the last two must be equal in size, or 1.")


def check_linear(x: QTensor, weight: QTensor) -> None:
    check_factor(x, "x")
    check_factor(weight, "weight")
    if len(weight.shape) != 2 or weight.shape[1] != x.shape[-1]:
        raise ValueError(
            f"x has shape {tuple(x.shape)}, so the weight needs shape (out, {x.shape[-1]}), but it "
            f"has {tuple(weight.shape)}. For an (in, out) matrix, use matmul."
        )


def check_conv2d(x: QTensor, weight: QTensor, groups: int = 1) -> None:
    check_images(x)
    check_factor(x, "x")
    check_factor(weight, "weight")
    if len(weight.shape) != 4 or 0 in weight.shape:
        raise ValueError(
            f"weight has shape {tuple(weight.shape)}, which is not that of filters. "
            "Pass (out, in / groups, height, width)."
        )
    filters, channels = weight.shape[:2]
    if not is_whole(groups) or groups < 1 or filters % groups:
        raise ValueError(
            f"groups = {groups!r} does not split {filters} filters evenly. "
            f"Use a whole number that divides {filters}."
        )
    if channels * groups != x.shape[-3]:
        raise ValueError(
            f"x has {x.shape[-3]} channels, but a weight of shape {tuple(weight.shape)} with "
            f"groups = {groups} takes {channels * groups}. Check groups, and that x has its "
            "channels before its height and width."
        )


def check_factor(q: QTensor, name: str) -> None:
    check_quantized(q, name)
    if not q.shape:
        raise ValueError(f"{name} is a single number, with no axis to sum over. Use mul.")
    if q.qparams.block_size is not None:
        raise ValueError(
            f"{name} has a scale for each group of {q.qparams.block_size}, and an accumulator "
            "has one scale for its whole sum. Requantize it per tensor or per channel. "
            "Groups only save space: to compute with them, call .dequantize()."
        )
