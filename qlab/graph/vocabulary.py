"""The ops that qlab knows in a captured graph, and how to read a node."""

import operator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves


class Slots(NamedTuple):
    """Where an op takes its input, weight and bias, and the weight's axis of output channels."""

    input: int | None
    weight: int
    bias: int | None
    axis: int


WEIGHTED = {
    **dict.fromkeys(["linear", "conv1d", "conv2d", "conv3d"], Slots(0, 1, 2, axis=0)),
    # These store their weights as (in, out).
    **dict.fromkeys([f"conv_transpose{n}d" for n in (1, 2, 3)], Slots(0, 1, 2, axis=1)),
    **dict.fromkeys(["matmul", "mm"], Slots(0, 1, None, axis=1)),
    "addmm": Slots(1, 2, 0, axis=1),
    "embedding": Slots(None, 0, None, axis=0),
}
AVERAGES = {"avg_pool2d", "adaptive_avg_pool2d"}
CLAMPS = {"relu", "relu6", "hardtanh"}
VIEWS = {
    *("view", "_unsafe_view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("permute", "transpose", "t", "select", "slice", "contiguous", "alias"),
}
# Every value that these put out is one that came in, or zero. So it is on the same grid.
KEEPS_GRID = VIEWS | {"clone", "max_pool2d", "relu"}


def op_of(node: Node) -> str:
    """The short name: "add" for aten.add.Tensor and its in-place twin, "" for no torch op."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return ""
    name = node.target.overloadpacket.__name__.removesuffix("_")
    return "cat" if name in ("concat", "concatenate") else name


def arguments_of(node: Node) -> dict[str, Any]:
    """A torch op's arguments by name, defaults included."""
    assert isinstance(node.target, torch._ops.OpOverload)
    defaults = {each.name: each.default_value for each in node.target._schema.arguments}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def argument(node: Node, place: int | None) -> Any:
    return None if place is None or place >= len(node.args) else node.args[place]


def is_float(node: Any) -> bool:
    """Does this node yield a tensor of floats?"""
    value = node.meta.get("val") if isinstance(node, Node) else None
    return isinstance(value, Tensor) and value.is_floating_point()


def computes_floats(node: Node) -> bool:
    results = [each for each in tree_leaves(node.meta.get("val")) if isinstance(each, Tensor)]
    is_op = node.op == "call_function" and getattr(node.target, "__name__", "") != "getitem"
    return is_op and any(each.is_floating_point() for each in results)


def is_stored(node: Any) -> bool:
    return isinstance(node, Node) and node.op == "get_attr"


def stored(module: GraphModule, node: Node) -> Any:
    return operator.attrgetter(str(node.target))(module)


def only_user(node: Node) -> Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def with_clamp(node: Node) -> Node:
    """The ReLU that alone reads this node, if there is one, and otherwise the node itself."""
    user = only_user(node)
    return user if user is not None and op_of(user) in CLAMPS else node
