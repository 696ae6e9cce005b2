"""Quantize a layer's weight, and its bias onto the accumulator's grid."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from qlab.core.choose import choose_qparams
from qlab.core.inputs import as_floats
from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.core.quantize import quantize
from qlab.graph.layers import Layer
from qlab.graph.vocabulary import WEIGHTED, argument, is_stored, stored

BIAS_ROOM = 2**30  # Half of int32. The other half is for the sum that the bias joins.


@dataclass(frozen=True)
class Weights:
    """A layer's stored operands as codes, each under the node that it replaces."""

    codes: dict[Node, QTensor]
    widened: float = 1  # How many times coarser the bias made the weight's scale, at most.


def quantize_weights(module: GraphModule, layer: Layer, input_grid: QParams | None) -> Weights:
    if layer.op not in WEIGHTED:
        return Weights({})
    slots = WEIGHTED[layer.op]
    weight_node, bias_node = argument(layer.node, slots.weight), argument(layer.node, slots.bias)
    weight = as_floats(stored(module, weight_node), f"The weight of {layer.name!r}")
    dtype, layout = layer.settings.weight_type, layout_for(layer.settings.granularity, slots.axis)
    grid = choose_qparams(weight, dtype, symmetric=True, **layout)
    bias = stored(module, bias_node) if is_stored(bias_node) else None
    if input_grid is None or bias is None or not has_one_scale_each(bias, grid):
        return Weights({weight_node: quantize(weight, grid)})

    # A bias is counted in steps of s_x · s_w. Where that would overflow, s_w has to grow.
    reach = bias.abs().max() if grid.axis is None else bias.abs()
    scale = torch.maximum(grid.scale, reach / input_grid.scale / BIAS_ROOM)
    bias_grid = QParams(input_grid.scale * scale, 0, "int32", axis=0 if scale.ndim else None)
    codes = {
        weight_node: quantize(weight, QParams(scale, 0, dtype, **layout)),
        bias_node: quantize(bias, bias_grid),
    }
    # A channel of zeros loses nothing by a wider scale.
    alive = weight.movedim(slots.axis, 0).flatten(1).any(1)
    return Weights(codes, float((scale / grid.scale).where(alive, 1).max()))


def layout_for(granularity: str | int, channel_axis: int) -> dict[str, Any]:
    if granularity == "tensor":
        return {}
    if granularity == "channel":
        return {"axis": channel_axis}
    return {"axis": 1 - channel_axis, "block_size": granularity}  # Groups run along the inputs.


def has_one_scale_each(bias: Tensor, grid: QParams) -> bool:
    """Does each entry of the bias belong to just one of the weight's scales?"""
    return bias.ndim == 1 and grid.scale.shape in ((), bias.shape)
