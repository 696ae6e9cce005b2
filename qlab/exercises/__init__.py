"""The checker, and each lesson's exercises with their answers and known mistakes.

The names below are all it takes to write an exercise of your own: see docs/teaching.md.

>>> top_code = ByHand(
...     id="top-code",
...     name="hand_top",
...     reference=7,
...     working="Four signed bits hold -8 to 7.",
...     mistakes=[Mistake("zero forgotten", 8, "Zero takes one of the eight upper codes.")],
...     hints=["Half of the 16 codes are negative."],
... )
>>> top_code.check(8)
Not yet. Zero takes one of the eight upper codes.
"""

from qlab.exercises.kinds import ByHand, Function, Mistake, Puzzle, mistakes

__all__ = ["ByHand", "Function", "Mistake", "Puzzle", "mistakes"]
