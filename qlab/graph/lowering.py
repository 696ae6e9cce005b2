"""Replace each dequantize → op → quantize by one op on integers."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch.fx import GraphModule, Node

from qlab import ops
from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.graph import integer_ops
from qlab.graph.conversion import dequantize
from qlab.graph.draft import Draft
from qlab.graph.names import layer_names
from qlab.graph.patterns import CANDIDATES, NearMiss, ending_of, integer_call, is_call
from qlab.graph.torchao_graphs import adopt
from qlab.graph.vocabulary import KEEPS_GRID, argument, arguments_of, op_of

Replacement = Callable[..., QTensor]
REPLACEABLE = ("linear", "conv2d", "add", "cat", "max_pool2d", "avg_pool2d")


@dataclass(frozen=True, repr=False)
class Lowering:
    """What `matched`, as (layer, pattern), and the `near_misses`, as (layer, reason)."""

    matched: list[tuple[str, str]] = field(default_factory=list)
    near_misses: list[tuple[str, str]] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [f"{len(self.matched)} matched:" if self.matched else "Nothing matched."]
        lines += [f"  {name}: {pattern}" for name, pattern in self.matched]
        lines += [f"Not {name}: {reason}" for name, reason in self.near_misses]
        return "\n".join(lines)


def lower(
    graph_module: GraphModule, *, replacements: Mapping[str, Replacement] | None = None
) -> tuple[GraphModule, Lowering]:
    """A new graph with integer ops, and a report. The graph may be qlab's or torchao's.

    A replacement takes the place of the qlab function of that name, and gets the same
    arguments: {"linear": f} calls f(x, weight, bias, qparams) and expects a QTensor.

    >>> import torch, qlab
    >>> model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
    >>> lower(qlab.quantize_model(model, torch.eye(2), progress=False).graph_module)[1]
    1 matched:
      0: linear + relu
    """
    replacements = checked(replacements or {})
    draft, report = Draft(graph_module), Lowering()
    names = layer_names(draft.graph)
    adopt(draft)
    for node in list(draft.graph.nodes):
        reads_codes = any(is_call(each, dequantize) for each in node.all_input_nodes)
        if op_of(node) in CANDIDATES and reads_codes:
            try:
                report.matched.append((names[node], rewrite(draft, node, replacements)))
            except NearMiss as miss:
                report.near_misses.append((names[node], str(miss)))
    if not report.matched:
        warnings.warn(
            f"{report}\nThe graph is as it was: an op is lowered only if qlab has it in integers, "
            "and its activations are quantized as well as its weights.",
            stacklevel=2,
        )
    return draft.finish(), report


def rewrite(draft: Draft, node: Node, replacements: Mapping[str, Replacement]) -> str:
    """Put the integer op before the pattern's quantize, whose readers then read that instead."""
    clamp, quantize = ending_of(node)
    op, grid = op_of(node), quantize.all_input_nodes[1]
    function, args, kwargs = integer_call(draft, node, grid)
    result = draft.call(
        f"{node.name}_int", replacements.get(op, function), *args, before=quantize, **kwargs
    )
    if op in KEEPS_GRID and grid_of(draft, args[0]) != draft.value(grid):
        result = draft.call(f"{node.name}_rescaled", ops.requantize, result, grid, before=quantize)
    if clamp is not None and op_of(clamp) == "relu":
        result = draft.call(f"{clamp.name}_int", ops.relu, result, before=quantize)
    elif clamp is not None:
        given = arguments_of(clamp)
        limits = given.get("min_val", 0), given.get("max_val", 6)
        result = draft.call(
            f"{clamp.name}_int", integer_ops.clamped, result, *limits, before=quantize
        )
    result.meta["qparams"] = draft.value(grid)
    quantize.replace_all_uses_with(result)
    return op if clamp is None else f"{op} + {op_of(clamp)}"


def grid_of(draft: Draft, codes: Node) -> QParams | None:
    """The grid of a quantize node, or of the integer op that has replaced one."""
    return codes.meta.get("qparams") or draft.value(argument(codes, 1))


def checked(replacements: Mapping[str, Replacement]) -> Mapping[str, Replacement]:
    for name, function in replacements.items():
        if name not in REPLACEABLE or not callable(function):
            raise ValueError(
                f"{name!r}: {function!r:.60} is no replacement. Give a function under one of the "
                f"names {list(REPLACEABLE)}."
            )
    return replacements
