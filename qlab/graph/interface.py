"""How a captured graph is called, and which inputs it holds good for."""

from dataclasses import dataclass
from inspect import BoundArguments, Signature
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from qlab.graph.shapes import Shape

Parts = tuple[tuple[Any, ...], dict[str, Any]]  # args and kwargs


@dataclass(frozen=True)
class Interface:
    """The model's signature, and the sizes that capturing it left open."""

    signature: Signature
    example: Parts  # With no data in the tensors.
    names: list[str]
    shapes: list[Shape]

    @staticmethod
    def of(program: ExportedProgram, call: BoundArguments) -> "Interface":
        nodes = program.graph.find_nodes(op="placeholder")[-len(tree_leaves(parts_of(call))) :]
        shapes = [Shape.of(node, program) for node in nodes]
        example = tree_map_only(Tensor, lambda x: x.to("meta"), parts_of(call))
        return Interface(call.signature, example, [node.name for node in nodes], shapes)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Parts:
        """The arguments of a call to the model, checked, and arranged as in the capture."""
        call = self.signature.bind(*args, **kwargs)
        self.check(call)
        return parts_of(call)

    def check(self, call: BoundArguments) -> None:
        """Refuse inputs for which the model might have run other code than what was captured."""
        given, seen = tree_leaves(parts_of(call)), tree_leaves(self.example)
        if len(given) != len(seen):
            raise TypeError(
                f"The model was captured with the {len(seen)} inputs {self.names}, and this call "
                f"has {len(given)}. Pass the same inputs as in the first calibration batch."
            )
        for name, x, example, shape in zip(self.names, given, seen, self.shapes, strict=True):
            if isinstance(example, Tensor):
                shape.check(name, x)
            elif x != example:
                raise ValueError(
                    f"The model was captured with {name} = {example!r}, and got {x!r:.40}. "
                    "Only tensors can change: quantize it again for another value."
                )


def parts_of(call: BoundArguments) -> Parts:
    return call.args, dict(sorted(call.kwargs.items()))


def export(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ExportedProgram:
    """`torch.export`, with every size left open that can be, but an image's height and width."""
    shapes: Any = torch.export.ShapesCollection()

    def leave_open(x: Any) -> None:
        if isinstance(x, Tensor):
            sizes = x.shape if x.ndim <= 3 else x.shape[:2]
            shapes[x] = {axis: Dim.AUTO for axis, size in enumerate(sizes) if size > 1}

    tree_map(leave_open, (args, kwargs))
    with torch.no_grad():
        return torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
