"""Run a lesson in a real kernel."""

import tempfile
from functools import cache

from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from qlab.classroom.folder import fresh_copy, lesson_files


def lesson_file(lesson):
    (path,) = (path for path in lesson_files() if path.name.startswith(lesson))
    return path


def run(lesson, before=""):
    """The outputs of a lesson with its answers filled in, and `before` run ahead of it."""
    notebook = fresh_copy(lesson_file(lesson), solutions=True)
    notebook.cells.insert(0, new_code_cell(before))
    with tempfile.TemporaryDirectory() as scratch:
        NotebookClient(notebook, timeout=300).execute(cwd=scratch)
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def text_of(outputs):
    return "".join(
        output.get("text") or output.get("data", {}).get("text/plain", "") + "\n"
        for output in outputs
    )


@cache
def solved_outputs(lesson):
    return run(lesson)


def solved_text(lesson):
    return text_of(solved_outputs(lesson))
