"""An exercise whose answer is an operator's schema, as PyTorch's own parser reads it."""

from dataclasses import dataclass
from typing import Any

import torch

from qlab.exercises.kinds import ByHand
from qlab.exercises.values import show

FORM = '"(Tensor a, int b) -> Tensor"'


@dataclass(kw_only=True, repr=False)
class Schema(ByHand):
    """Write an operator's schema. The types count, and the names are free."""

    def _alike(self, answer: Any, known: Any) -> bool:
        try:
            return types_in(answer) == types_in(known)
        except ValueError:
            return False

    def _remark(self, answer: Any) -> str:
        try:
            (given, _), (wanted, _) = types_in(answer), types_in(self.reference)
        except ValueError as error:
            return str(error)
        if len(given) != len(wanted):
            return f"The call has {len(wanted)} arguments, not {len(given)}."
        wrong = [place for place in range(len(given)) if given[place] != wanted[place]]
        what = f"argument {wrong[0] + 1}, {given[wrong[0]]}" if wrong else "the result"
        return f"Look again at the type of {what}."


def types_in(schema: Any) -> tuple[list[str], list[str]]:
    """The types of the arguments, and of the results."""
    if not isinstance(schema, str):
        raise ValueError(f"Give a string like {FORM}, not {show(schema)}.")
    try:
        parsed = torch._C.parse_schema("lesson::op" + schema[max(schema.find("("), 0) :])
    except (RuntimeError, IndexError):
        raise ValueError(f"PyTorch can't read {schema!r:.120}. Follow {FORM}.") from None
    names = [each.name for each in parsed.arguments]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Several arguments are called {repeated[0]}. Give each its own name.")
    return [str(a.type) for a in parsed.arguments], [str(r.type) for r in parsed.returns]
