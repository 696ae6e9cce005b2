"""Find the ops of a graph that can work on integers."""

from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from qlab.graph.options import Settings
from qlab.graph.vocabulary import (
    AVERAGES,
    WEIGHTED,
    argument,
    arguments_of,
    is_float,
    is_stored,
    op_of,
    with_clamp,
)


@dataclass(frozen=True, eq=False)
class Layer:
    """An op to be quantized, together with the ReLU after it, if that is its only reader."""

    name: str
    node: Node
    inputs: list[Node]  # The tensors that it reads as codes.
    output: Node
    settings: Settings
    own_options: dict[str, Any]  # Those that were set for this layer by name.

    @property
    def op(self) -> str:
        return op_of(self.node)

    @property
    def tensors(self) -> list[Node]:
        """The activations that need a grid. A layer that reads no codes writes none either."""
        return [*self.inputs, self.output] if self.inputs else []


def activations_of(node: Node) -> list[Node]:
    """The tensors that flow into an op, as opposed to its weights."""
    if slots := WEIGHTED.get(op_of(node)):
        return [] if slots.input is None else [argument(node, slots.input)]
    if op_of(node) == "cat":
        return list(argument(node, 0))
    return [argument(node, place) for place in ([0, 1] if op_of(node) == "add" else [0])]


def output_of(node: Node) -> Node:
    # A cat only copies codes, so its own result has to be on its inputs' grid.
    return node if op_of(node) == "cat" else with_clamp(node)


def obstacle(node: Node) -> str | None:
    """Why this op must stay in float, if it must."""
    op = op_of(node)
    if op not in {*WEIGHTED, *AVERAGES, "add", "cat"}:
        return f"qlab has no integer {op or getattr(node.target, '__name__', node.target)}"
    if op in WEIGHTED:
        weight = argument(node, WEIGHTED[op].weight)
        if not is_stored(weight):
            return "neither operand is a stored weight in the weight's place"
        if op in ("matmul", "mm") and weight.meta["val"].ndim != 2:
            return "its weight is not a matrix"
    if any(not is_float(each) or is_stored(each) for each in activations_of(node)):
        return "one of its inputs is a constant, or not a float"
    if any(arguments_of(node).get(factor, 1) != 1 for factor in ("alpha", "beta")):
        return "it scales an operand by alpha or beta"
    return None
