"""The shapes that an input may have, for a captured graph to do what its model does."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import SymInt, Tensor
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils._sympy.functions import Mod


class Size(NamedTuple):
    """The lengths that one axis may have."""

    least: float
    most: float
    modulus: int = 1  # If the model looked at length % modulus, its code went one way of two...
    remainder: int = 0  # ...and any length with the example's remainder goes the same way.

    def allows(self, length: int) -> bool:
        return self.least <= length <= self.most and length % self.modulus == self.remainder

    def __str__(self) -> str:
        span = f"{self.least:g}" if self.least == self.most else f"{self.least:g}..{self.most:g}"
        return span if self.modulus == 1 else f"{span} with n % {self.modulus} == {self.remainder}"


def size_of(length: int | SymInt, program: ExportedProgram) -> Size:
    if isinstance(length, int) or length.node.expr.is_number:
        return Size(int(length), int(length))
    symbol, known = length.node.expr, program.range_constraints.get(length.node.expr)
    if known is None:
        return Size(0, math.inf)
    tests = [each for guard in length.node.shape_env.guards for each in guard.expr.atoms(Mod)]
    divisors = [
        int(by) for of, by in (test.args for test in tests) if of == symbol and by.is_number
    ]
    modulus = math.lcm(*divisors)
    # Export traces as if no size were 0 or 1, and allows both afterwards.
    least = 0 if known.lower <= 2 else float(known.lower)
    return Size(least, float(known.upper), modulus, length.node.hint % modulus)


@dataclass(frozen=True)
class Shape:
    sizes: list[Size]

    @staticmethod
    def of(node: Node, program: ExportedProgram) -> "Shape":
        return Shape([size_of(n, program) for n in getattr(node.meta.get("val"), "shape", ())])

    def check(self, name: str, x: Any) -> None:
        is_alike = isinstance(x, Tensor) and x.ndim == len(self.sizes)
        if is_alike and all(map(Size.allows, self.sizes, x.shape)):
            return
        found = f"shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
        fix = "Resize the input, or quantize the model again on such inputs."
        if is_alike and not self.sizes[0].allows(len(x)):
            fix += " If the model calls len(x), that fixed its batch size: write x.shape[0]."
        raise ValueError(
            f"The model was captured for a tensor {name} of shape "
            f"({', '.join(map(str, self.sizes))}), and got {found}. {fix}"
        )
