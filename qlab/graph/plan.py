"""Decide what gets quantized and what shares a grid, before any data is seen."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch.fx import GraphModule, Node

from qlab.graph.layers import Layer, activations_of, obstacle, output_of
from qlab.graph.names import layer_names
from qlab.graph.options import Settings, as_names, check_names, covers, own_options, spelled_out
from qlab.graph.sharing import Group, groups_of, ties
from qlab.graph.vocabulary import KEEPS_GRID, WEIGHTED, computes_floats, op_of


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The layers to quantize, the `groups` of tensors that share, and what stays `in_float`."""

    graph_module: GraphModule
    names: dict[Node, str]
    layers: list[Layer]
    movers: list[Node]  # Reshapes and the like, which hand codes on unchanged.
    groups: list[Group]
    in_float: dict[str, str]  # Each such op's name, and the reason.
    overall: Settings

    @property
    def readers(self) -> set[Node]:
        """The ops that read codes."""
        return {*(layer.node for layer in self.layers if layer.inputs), *self.movers}

    @property
    def writers(self) -> set[Node]:
        """The ops that put out codes. Any other tensor in a group is made in float."""
        return {*(layer.output for layer in self.layers if layer.inputs), *self.movers}

    def layers_at(self, group: Group) -> list[Layer]:
        """The layers that read or write a group's tensors."""
        return [layer for layer in self.layers if not set(layer.tensors).isdisjoint(group.nodes)]

    def settings_for(self, group: Group) -> Settings:
        """Options set for a layer by name win over the overall ones, and then more bits win."""
        said = [layer.own_options for layer in self.layers_at(group)]
        bits = [options["activation_bits"] for options in said if "activation_bits" in options]
        observers = [options["observer"] for options in said if "observer" in options]
        return replace(
            self.overall,
            activation_bits=max(bits, default=self.overall.activation_bits),
            observer=observers[0] if observers else self.overall.observer,
        )

    def __repr__(self) -> str:
        lines = [f"{len(self.layers)} layers to quantize, on {len(self.groups)} activation grids:"]
        lines += [f"  {group}" for group in self.groups]
        lines += float_lines(self.in_float)
        return "\n".join(lines)


def make_plan(
    graph_module: GraphModule,
    *,
    layers: Mapping[str, Mapping[str, Any]] | None = None,
    keep_float: str | Iterable[str] = (),
    weights_only: bool = False,
    share_adds: bool = True,
    **settings: Any,
) -> Plan:
    """Find the layers and the sharing groups. The options are those of `quantize_model`.

    >>> from qlab.data import load_images, load_network
    >>> from qlab.graph import capture, fold_batch_norm
    >>> plan = make_plan(fold_batch_norm(capture(load_network(), load_images()[0][:2])))
    >>> plan.groups[1]
    {relu, max_pool2d, residual2.conv}
    """
    names, overall = layer_names(graph_module.graph), Settings(**spelled_out(settings))
    kept = as_names(keep_float)
    ops = [node for node in graph_module.graph.nodes if computes_floats(node)]
    check_names([*kept, *(layers or {})], (names[node] for node in ops))

    found, reasons = [], {}
    for node in ops:
        name = names[node]
        if any(covers(each, name) for each in kept):
            reasons[node] = "keep_float names it"
        elif weights_only and op_of(node) not in WEIGHTED:
            continue
        elif reason := obstacle(node):
            reasons[node] = reason
        else:
            own = own_options(name, layers or {})
            inputs = [] if weights_only else activations_of(node)
            found.append(Layer(name, node, inputs, output_of(node), replace(overall, **own), own))

    on_grid = {tensor for layer in found for tensor in layer.tensors}
    outputs, movers = {layer.output for layer in found}, []
    for node in ops:
        if op_of(node) in KEEPS_GRID and node.args[0] in on_grid and node not in outputs:
            on_grid.add(node)
            movers.append(node)

    tensors = [node for node in graph_module.graph.nodes if node in on_grid]
    groups = groups_of(tensors, ties(found, movers, names, share_adds), names)
    covered = {*outputs, *movers}
    in_float = {
        names[node]: reason
        for node, reason in reasons.items()
        if node not in covered and op_of(node) not in KEEPS_GRID - {"max_pool2d", "relu"}
    }
    return Plan(graph_module, names, found, movers, groups, in_float, overall)


def float_lines(in_float: Mapping[str, str]) -> list[str]:
    """A line for each reason to stay in float, with the first few ops that it holds for."""
    by_reason = defaultdict(list)
    for name, reason in in_float.items():
        by_reason[reason].append(name)
    lines = []
    for reason, names in by_reason.items():
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        lines.append(f"In float: {', '.join(names[:3])}{more}, since {reason}")
    return lines
