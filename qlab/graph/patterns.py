"""Recognize dequantize → op → quantize, and say what is in the way when it is nearly there."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch.fx import Node

from qlab import ops
from qlab.core.quantize import quantize
from qlab.graph import integer_ops
from qlab.graph.conversion import dequantize
from qlab.graph.draft import Draft
from qlab.graph.vocabulary import (
    AVERAGES,
    KEEPS_GRID,
    WEIGHTED,
    arguments_of,
    only_user,
    op_of,
    with_clamp,
)

CANDIDATES = {*WEIGHTED, *AVERAGES, *KEEPS_GRID, "add", "cat"}


class NearMiss(Exception):
    """The reason why an op can't be lowered."""


class Ending(NamedTuple):
    """What follows an op: perhaps a ReLU, and then the quantize."""

    clamp: Node | None
    quantize: Node


class Call(NamedTuple):
    """The integer op that takes a pattern's place."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def is_call(node: Any, function: Callable[..., Any]) -> bool:
    return isinstance(node, Node) and node.target is function


def ending_of(node: Node) -> Ending:
    last = with_clamp(node)
    user = only_user(last)
    if user is not None and is_call(user, quantize):
        return Ending(None if last is node else last, user)
    if any(is_call(user, quantize) for user in last.users):
        first = next(user for user in last.users if is_call(user, quantize))
        second = next(user for user in last.users if user is not first)
        raise NearMiss(f"its float result has a second consumer, {second.name}")
    raise NearMiss("its result is not quantized")


def codes_behind(node: Any, what: str = "input") -> Any:
    if not is_call(node, dequantize):
        raise NearMiss(f"its {what} {node} does not come from a dequantize")
    return node.args[0]


def integer_call(draft: Draft, node: Node, grid: Node) -> Call:
    """The call that computes this op from its inputs' codes, onto the grid."""
    op, given = op_of(node), arguments_of(node)
    if op == "cat":
        return Call(ops.cat, ([codes_behind(x) for x in given["tensors"]], given["dim"], grid), {})
    if op in ("linear", "conv2d"):
        return product_call(draft, op, given, grid)
    if op in WEIGHTED:
        raise NearMiss(f"qlab has no integer {op}")
    x = codes_behind(node.args[0])
    if op == "add":
        if given["alpha"] != 1:
            raise NearMiss(f"it scales an operand by alpha = {given['alpha']}")
        return Call(ops.add, (x, codes_behind(given["other"]), grid), {})
    if op in AVERAGES:
        return average_call(node, given, x, grid)
    if op == "max_pool2d" and not given["ceil_mode"] and set(given["dilation"]) == {1}:
        return Call(ops.max_pool2d, (x, given["kernel_size"]), window_of(given))
    if op == "relu":
        return Call(ops.relu, (x,), {})
    return Call(integer_ops.rearranged, (x, node.target, *node.args[1:]), dict(node.kwargs))


def product_call(draft: Draft, op: str, given: dict[str, Any], grid: Node) -> Call:
    x, weight = codes_behind(given["input"]), codes_behind(given["weight"], "weight")
    stored = draft.value(weight)
    if stored is not None and (stored.qparams.block_size or stored.qparams.axis not in (None, 0)):
        raise NearMiss("its weight's scales change along the sum")
    bias = given["bias"].args[0] if is_call(given["bias"], dequantize) else given["bias"]
    names = ("stride", "padding", "dilation", "groups") if op == "conv2d" else ()
    return Call(getattr(ops, op), (x, weight, bias, grid), {name: given[name] for name in names})


def average_call(node: Node, given: dict[str, Any], x: Node, grid: Node) -> Call:
    if op_of(node) == "adaptive_avg_pool2d":
        size, image = given["output_size"], given["self"].meta["val"].shape[-2:]
        if any(whole % parts for whole, parts in zip(image, size, strict=True)):
            raise NearMiss(f"{tuple(image)} does not divide into {tuple(size)} equal windows")
        return Call(integer_ops.adaptive_avg_pool2d, (x, size, grid), {})
    skips_padding = any(given["padding"]) and not given["count_include_pad"]
    if given["ceil_mode"] or given["divisor_override"] or skips_padding:
        raise NearMiss("it does not divide every sum by the size of the window")
    return Call(ops.avg_pool2d, (x, given["kernel_size"], grid), window_of(given))


def window_of(given: dict[str, Any]) -> dict[str, Any]:
    return {"stride": given["stride"] or None, "padding": given["padding"]}
