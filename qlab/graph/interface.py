"""How a captured graph is called, and which inputs it holds good for."""

import math
from dataclasses import dataclass
from inspect import BoundArguments, Signature
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

Parts = tuple[tuple[Any, ...], dict[str, Any]]  # args and kwargs


@dataclass(frozen=True)
class Interface:
    """The model's signature, and the sizes that capturing it left open."""

    signature: Signature
    example: Parts  # With no data in the tensors.
    names: list[str]
    sizes: list[list[tuple[float, float]]]  # For each input and axis, the least and the most.

    @staticmethod
    def of(program: ExportedProgram, call: BoundArguments) -> "Interface":
        def bounds(size: int | torch.SymInt) -> tuple[float, float]:
            if isinstance(size, int) or size.node.expr.is_number:
                return int(size), int(size)
            known = program.range_constraints.get(size.node.expr)
            if known is None:
                return 0, math.inf
            # Export traces as if no size were 0 or 1, and allows both afterwards.
            return (0 if known.lower <= 2 else float(known.lower)), float(known.upper)

        nodes = program.graph.find_nodes(op="placeholder")[-len(tree_leaves(parts_of(call))) :]
        sizes = [list(map(bounds, getattr(node.meta.get("val"), "shape", ()))) for node in nodes]
        example = tree_map_only(Tensor, lambda x: x.to("meta"), parts_of(call))
        return Interface(call.signature, example, [node.name for node in nodes], sizes)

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
        for name, x, example, sizes in zip(self.names, given, seen, self.sizes, strict=True):
            if isinstance(example, Tensor) and not fits(x, sizes):
                wanted = ", ".join(f"{lo:g}" if lo == hi else f"{lo:g}..{hi:g}" for lo, hi in sizes)
                found = f"shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
                raise ValueError(
                    f"The model was captured for a tensor {name} of shape ({wanted}), and got "
                    f"{found}. Resize the input, or quantize the model again on such inputs."
                )
            if not isinstance(example, Tensor) and x != example:
                raise ValueError(
                    f"The model was captured with {name} = {example!r}, and got {x!r:.40}. "
                    "Only tensors can change: quantize it again for another value."
                )


def fits(x: Any, sizes: list[tuple[float, float]]) -> bool:
    if not isinstance(x, Tensor) or x.ndim != len(sizes):
        return False
    return all(lo <= size <= hi for size, (lo, hi) in zip(x.shape, sizes, strict=True))


def parts_of(call: BoundArguments) -> Parts:
    return call.args, dict(sorted(call.kwargs.items()))


def export(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ExportedProgram:
    """`torch.export`, with the first two axes left open: the batch, and a sequence's length."""
    shapes: Any = torch.export.ShapesCollection()

    def leave_open(x: Any) -> None:
        if isinstance(x, Tensor):
            shapes[x] = {axis: Dim.AUTO for axis, size in enumerate(x.shape[:2]) if size > 1}

    tree_map(leave_open, (args, kwargs))
    with torch.no_grad():
        return torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
