"""Read what a class handed in: whose each notebook is, its code, and which lesson it answers."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qlab.classroom.files import File, Unreadable, list_files
from qlab.classroom.limits import MOST_CODE
from qlab.classroom.names import owners
from qlab.exercises.kinds import Exercise

Lessons = Mapping[str, Sequence[Exercise]]


@dataclass(frozen=True, eq=False)
class Submission:
    student: str
    file: str
    cells: Sequence[str] = ()
    lessons: Sequence[str] = ()
    refusal: str = ""  # Why it can't be graded.


def read_class(
    source: Path, lessons: Lessons, titles: Iterable[str], skip: Path
) -> list[Submission]:
    files = list_files(source, skip)
    if not any(file.is_notebook for file in files):
        raise ValueError(
            f"There is no notebook in {source}. Name an .ipynb file, or a folder or zip of them."
        )
    students = owners(files, titles, fallback=source.resolve().stem)
    return [read(file, student, lessons) for file, student in zip(files, students, strict=True)]


def read(file: File, student: str, lessons: Lessons) -> Submission:
    path = "/".join(file.parts)
    try:
        if file.refusal or not file.is_notebook:
            raise Unreadable(file.refusal or "It is not a notebook. Only .ipynb files are graded.")
        cells = code_cells(file.read())
        return Submission(student, path, cells, lessons_answered(cells, lessons))
    except Unreadable as error:
        return Submission(student, path, refusal=str(error))


def code_cells(data: bytes) -> list[str]:
    """The code, and nothing else. nbformat would refuse a notebook over metadata we never read."""
    notebook = parse(data)
    try:
        # Before version 4 the cells were kept in worksheets, and their code was called "input".
        sheets = notebook.get("worksheets") or [notebook]
        cells = [cell for sheet in sheets for cell in sheet["cells"]]
        sources = [
            "".join(cell.get("source") or cell.get("input") or "")
            for cell in cells
            if cell.get("cell_type") == "code"
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise Unreadable("It is JSON, but not a notebook. Save it again from Jupyter.") from error
    if (length := sum(map(len, sources))) > MOST_CODE:
        raise Unreadable(
            f"It has {length:,} characters of code, and the limit is {MOST_CODE:,}. Shorten it."
        )
    return [re.sub(r"\r\n?", "\n", source).removeprefix("\ufeff") for source in sources]


def parse(data: bytes) -> Any:
    # A stray byte from an old editor can only be in a comment or a string, so let it pass.
    text = data.decode(json.detect_encoding(data), "replace").strip()
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        if not text:
            cause = "It is empty"
        elif text.startswith("{"):
            cause = f"It is cut short or damaged ({error})"
        else:
            kinds = {"%PDF": "a PDF", "<": "a web page", "PK": "a zip"}
            kind = next((kinds[start] for start in kinds if text.startswith(start)), "plain text")
            cause = f"It is {kind} under a notebook's name"
        raise Unreadable(f"{cause}. Save it again from Jupyter, as .ipynb.") from error


def defines(code: str, name: str) -> bool:
    """By pattern and not by parsing, so that an answer with a syntax error still counts."""
    pattern = rf"^[ \t]*(def[ \t]+{name}\b|([\w \t]+,[ \t]*)*{name}[ \t]*([:,][^=\n]*)?=(?!=))"
    return name in code and bool(re.search(pattern, code, re.MULTILINE))


def lessons_answered(cells: Sequence[str], lessons: Lessons) -> list[str]:
    """The lesson with the most answers here, and any other with over half of its own.

    So two lessons in one notebook are both graded, and a function borrowed from another is not.
    """
    code = "\n".join(cells)
    found = {key: sum(defines(code, each.name) for each in lessons[key]) for key in lessons}
    most = max(found.values())
    if not most:
        raise Unreadable(
            "It holds no answer to the lessons being graded. "
            "Hand in the lesson's own notebook, and keep the names of its answers."
        )
    return [key for key, count in found.items() if count == most or 2 * count > len(lessons[key])]
