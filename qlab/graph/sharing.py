"""Which tensors must share a grid: a union-find over the rules that each op brings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch.fx import Node

from qlab.graph.layers import Layer


class Tie(NamedTuple):
    """Two tensors that need the same grid, and the reason in words."""

    a: Node
    b: Node
    reason: str


@dataclass(eq=False, repr=False)
class Group:
    """Tensors with one observer, and so one scale and zero point."""

    nodes: list[Node] = field(default_factory=list)
    tensors: list[str] = field(default_factory=list)  # their names
    reasons: list[str] = field(default_factory=list)

    def why(self) -> str:
        """The ties that make it one group, a line each."""
        return "\n".join(self.reasons) or f"{self.tensors[0]} shares with nothing"

    def __repr__(self) -> str:
        return "{" + ", ".join(self.tensors) + "}"


def ties(
    layers: Iterable[Layer], movers: Iterable[Node], names: Mapping[Node, str], share_adds: bool
) -> Iterator[Tie]:
    for layer in layers:
        if layer.op == "add" and share_adds:
            a, b = layer.inputs
            yield Tie(a, b, f"{layer.name} sums the codes of {names[a]} and {names[b]}")
        if layer.op == "cat":
            for each in layer.inputs:
                yield Tie(each, layer.output, f"{layer.name} copies the codes of {names[each]}")
    for node in movers:
        source = node.all_input_nodes[0]
        yield Tie(source, node, f"{names[node]} passes on the codes of {names[source]}")


def groups_of(
    tensors: Sequence[Node], ties: Iterable[Tie], names: Mapping[Node, str]
) -> list[Group]:
    """Join tensors tie by tie. The order of the ties makes no difference, and nor do cycles."""
    parent = {tensor: tensor for tensor in tensors}

    def root(tensor: Node) -> Node:
        while parent[tensor] is not tensor:
            parent[tensor] = parent[parent[tensor]]  # Halve the path for the next time.
            tensor = parent[tensor]
        return tensor

    joining = []
    for tie in ties:
        if root(tie.a) is not root(tie.b):
            parent[root(tie.b)] = root(tie.a)
            joining.append(tie)

    groups: dict[Node, Group] = {}
    for tensor in tensors:
        group = groups.setdefault(root(tensor), Group())
        group.nodes.append(tensor)
        group.tensors.append(names[tensor])
    for tie in joining:
        groups[root(tie.a)].reasons.append(tie.reason)
    return list(groups.values())
