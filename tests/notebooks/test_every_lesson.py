import re

import nbformat
import pytest

from qlab.classroom.folder import lesson_files
from qlab.exercises.course import LESSONS
from tests.notebooks.running import lesson_file, solved_outputs, solved_text

pytestmark = pytest.mark.parametrize("lesson", [path.name[:2] for path in lesson_files()])


def cells(lesson, kind):
    return [cell for cell in nbformat.read(lesson_file(lesson), 4).cells if cell.cell_type == kind]


def test_it_runs_with_the_answers_filled_in(lesson):
    count = len(LESSONS[lesson])
    assert f"Lesson {lesson}: {count} of {count} right." in solved_text(lesson)
    assert "could not be drawn" not in solved_text(lesson)
    assert not [output for output in solved_outputs(lesson) if output.get("name") == "stderr"]


def test_it_is_committed_blank_with_clean_outputs(lesson):
    outputs = [output for cell in cells(lesson, "code") for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    shown = [output.get("data", {}).get("text/plain", "") for output in outputs]
    for exercise in LESSONS[lesson]:
        assert any(text.startswith(f"Not attempted: {exercise.name} ") for text in shown)
    assert lesson_file(lesson).stat().st_size < 500_000


def test_it_keeps_to_its_length(lesson):
    code = [cell.source.splitlines() for cell in cells(lesson, "code")]
    assert max(map(len, code)) < 15
    assert sum(1 for lines in code for line in lines if line) <= 100
    prose = " ".join(cell.source for cell in cells(lesson, "markdown"))
    assert len(re.findall(r"\S*[A-Za-z]\S*", prose)) <= 1500


def test_its_links_lead_to_lessons(lesson):
    prose = " ".join(cell.source for cell in cells(lesson, "markdown"))
    assert set(re.findall(r"\((\w+\.ipynb)\)", prose)) <= {path.name for path in lesson_files()}
