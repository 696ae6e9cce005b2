"""Write the grids into the graph, as explicit quantize and dequantize nodes."""

from collections.abc import Mapping

from torch import Tensor
from torch.fx import GraphModule, Node

from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.core.quantize import quantize
from qlab.graph.calibration import Grids
from qlab.graph.draft import Draft
from qlab.graph.layers import Layer
from qlab.graph.plan import Plan
from qlab.graph.weights import Weights, quantize_weights


def dequantize(q: QTensor) -> Tensor:
    """The method, as a function for a graph's node to call."""
    return q.dequantize()


def convert(plan: Plan, grids: Grids) -> GraphModule:
    """A graph in which each planned op stands between dequantize and quantize.

    The ops themselves still compute in floats, and the float weights are gone.

    >>> import torch
    >>> from qlab.graph import calibrate, capture, make_plan
    >>> x = torch.eye(2)
    >>> plan = make_plan(capture(torch.nn.Linear(2, 2, bias=False), x))
    >>> nodes = convert(plan, calibrate(plan, x, progress=False)).graph.nodes
    >>> [node.target.__name__ for node in nodes if node.op == "call_function"]
    ['quantize', 'dequantize', 'dequantize', 'linear.default', 'quantize', 'dequantize']
    """
    draft = Draft(plan.graph_module)
    round_activations(draft, plan, grids)
    store_weights(draft, all_weights(plan, grids))
    return draft.finish()


def grid_of_each(grids: Grids) -> dict[Node, QParams]:
    return {node: qparams for group, qparams in grids.items() for node in group.nodes}


def all_weights(plan: Plan, grids: Grids) -> dict[Layer, Weights]:
    grid_of = grid_of_each(grids)
    return {
        layer: quantize_weights(
            plan.graph_module, layer, grid_of[layer.inputs[0]] if layer.inputs else None
        )
        for layer in plan.layers
    }


def round_activations(draft: Draft, plan: Plan, grids: Grids) -> None:
    readers, writers = {draft.twin[node] for node in plan.readers}, plan.writers
    start = next(node for node in draft.graph.nodes if node.op not in ("placeholder", "get_attr"))
    for number, group in enumerate(plan.groups):
        grid = draft.store(f"grid_{number}", grids[group], before=start)
        for tensor in group.nodes:
            node = draft.twin[tensor]
            # A tensor made in float stays unrounded for the ops that stay in float.
            users = [user for user in node.users if tensor in writers or user in readers]
            q = draft.call(f"{node.name}_q", quantize, node, grid, before=min(users))
            dq = draft.call(f"{node.name}_dq", dequantize, q, before=min(users))
            dq.meta["val"] = node.meta["val"]
            for user in users:
                user.replace_input_with(node, dq)


def store_weights(draft: Draft, weights: Mapping[Layer, Weights]) -> None:
    kept: dict[tuple[object, QParams], Node] = {}  # A module used twice is stored once.
    for layer, own in weights.items():
        node = draft.twin[layer.node]
        for old, codes in own.codes.items():
            key = old.target, codes.qparams
            if key not in kept:
                stored = draft.store(f"{old.target}_q", codes, before=node)
                kept[key] = draft.call(f"{old.name}_dq", dequantize, stored, before=node)
            node.replace_input_with(draft.twin[old], kept[key])
