"""Read an instructor's own exercises from Python files."""

import runpy
from collections.abc import Iterable
from pathlib import Path

from qlab.exercises.calling import describe
from qlab.exercises.course import LESSONS
from qlab.exercises.kinds import Exercise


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
