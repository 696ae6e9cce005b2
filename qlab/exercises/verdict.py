"""What a check says."""

from dataclasses import dataclass
from typing import Literal

State = Literal["right", "wrong", "crashed", "not attempted"]


@dataclass(frozen=True, repr=False)
class Verdict:
    """The result of a check. Only "right" is truthy, so `assert ex.check(f)` works."""

    state: State
    message: str
    mistake: str | None = None  # The name of the known mistake, if the answer behaves like one.

    def __bool__(self) -> bool:
        return self.state == "right"

    def __repr__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        from qlab.display import cards, palette

        colours = {"right": palette.GOOD, "not attempted": palette.MUTED}
        return cards.note(self.message, colours.get(self.state, palette.NOTICE))


class Text(str):
    """A string that a notebook shows as it would be printed, without quotes."""

    def __repr__(self) -> str:
        return str(self)
