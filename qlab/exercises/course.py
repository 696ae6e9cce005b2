"""Every exercise of the course, by lesson and by id."""

import difflib
import pkgutil
import runpy
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from qlab.exercises.calling import describe
from qlab.exercises.kinds import Exercise
from qlab.exercises.verdict import Text

# The file lesson07.py holds the exercises of lesson "07".
LESSONS: dict[str, list[Exercise]] = {
    module.name.removeprefix("lesson"): import_module(f"qlab.exercises.{module.name}").EXERCISES
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if module.name.startswith("lesson")
}
EXERCISES = {each.id: each for lesson in LESSONS.values() for each in lesson}


def exercise(id: str) -> Exercise:
    """The exercise with this id, which has `.check(answer)`, `.hint()` and `.solution()`.

    >>> exercise("count-levels").check(lambda bits: 2**bits).state
    'right'
    """
    if id not in EXERCISES:
        nearest = difflib.get_close_matches(str(id), EXERCISES, n=3, cutoff=0)
        raise ValueError(f"There is no exercise {id!r}. The nearest ids are {nearest}.")
    return EXERCISES[id]


def progress(lesson: str, answers: Mapping[str, Any]) -> Text:
    """How each exercise of a lesson stands. In a notebook, the answers are `globals()`.

    >>> progress("00", {"my_levels": lambda bits: 2 * bits})
    Lesson 00: 0 of 1 right.
      count-levels: wrong (two for each bit)
    """
    if lesson not in LESSONS:
        raise ValueError(f"There is no lesson {lesson!r}. Use one of {list(LESSONS)}.")
    verdicts = {each.id: each.check(answers.get(each.name, ...)) for each in LESSONS[lesson]}
    lines = [f"Lesson {lesson}: {sum(map(bool, verdicts.values()))} of {len(verdicts)} right."]
    for id, verdict in verdicts.items():
        lines.append(
            f"  {id}: {verdict.state}" + (f" ({verdict.mistake})" if verdict.mistake else "")
        )
    return Text("\n".join(lines))


def lessons_with(files: Iterable[Path]) -> dict[str, list[Exercise]]:
    """The course, and one more lesson for each file of an instructor's own, named after it."""
    lessons = dict(LESSONS)
    for file in files:
        if file.stem in lessons:
            raise ValueError(f"There is a lesson called {file.stem} already. Rename {file}.")
        taken = [each for lesson in lessons.values() for each in lesson]
        lessons[file.stem] = exercises_in(file)
        for new in lessons[file.stem]:
            require_gradable(new, taken, file)
            taken.append(new)
    return lessons


def exercises_in(file: Path) -> list[Exercise]:
    if file.suffix != ".py" or not file.is_file():
        raise ValueError(f"{file} is not a Python file. Name the .py file with your exercises.")
    try:
        found = runpy.run_path(str(file)).get("EXERCISES")
    except Exception as error:
        raise ValueError(f"Fix {file}, which can't be run. {describe(error)}") from error
    if not (found and isinstance(found, list) and all(isinstance(e, Exercise) for e in found)):
        raise ValueError(
            f"{file} has no list of exercises called EXERCISES. "
            "End it with EXERCISES = [...], holding each Function, ByHand and Puzzle."
        )
    return found


def require_gradable(new: Exercise, taken: Iterable[Exercise], file: Path) -> None:
    """A notebook's answers are found by name alone, so no two exercises may share one."""
    where = f"Exercise {new.id!r} in {file}"
    if not new.name.isidentifier():
        raise ValueError(f"{where} has the name {new.name!r}. Use the name of a Python variable.")
    for old in taken:
        if new.id == old.id or new.name == old.name:
            clash = "id" if new.id == old.id else f"name, {new.name},"
            raise ValueError(f"{where} has the same {clash} as {old.id!r}. Choose another.")
