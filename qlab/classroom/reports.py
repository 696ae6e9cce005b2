"""Write the spreadsheet, the class page, and a page for each student."""

import csv
import io
import itertools
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from qlab.classroom.gradebook import Gradebook, Student, title
from qlab.display import palette

GRADES, CLASS_PAGE, FEEDBACK = "grades.csv", "class.html", "feedback"
SIGNATURE = b'<meta name="generator" content="qlab grade">'

TEMPLATES = Environment(
    loader=PackageLoader("qlab.classroom"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(palette=palette, title=title)


class Reports:
    """A folder of reports, kept up to date while the notebooks are graded."""

    def __init__(self, folder: Path, book: Gradebook, separator: str) -> None:
        self.folder, self.book, self.separator = folder, book, separator
        self.pages = page_names(book.students)
        self.next_due = 0.0
        (folder / FEEDBACK).mkdir(parents=True)

    def write_all(self) -> None:
        for student in self.book.students.values():
            self.write_feedback(student)
        self.write_class()

    def update(self, student: Student) -> None:
        """After each notebook. A large class's reports get a twentieth of the time at most."""
        with suppress(PermissionError):  # Excel locks a file; it may be closed by the end.
            self.write_feedback(student)
            if (start := time.monotonic()) >= self.next_due:
                self.write_class()
                self.next_due = start + 20 * (time.monotonic() - start)

    def write_feedback(self, student: Student) -> None:
        page = TEMPLATES.get_template("feedback.html").render(book=self.book, student=student)
        replace(self.folder / FEEDBACK / self.pages[student.name], page)

    def write_class(self) -> None:
        page = TEMPLATES.get_template("class.html").render(book=self.book, pages=self.pages)
        replace(self.folder / CLASS_PAGE, page)
        table = io.StringIO()
        writer = csv.writer(table, delimiter=self.separator)
        writer.writerows(map(inert, row) for row in rows(self.book))
        replace(self.folder / GRADES, "\ufeff" + table.getvalue())  # Excel's sign for UTF-8.


def rows(book: Gradebook) -> Iterator[list[str | int]]:
    """One row a student. A cell is empty where there was nothing to mark, which is not a zero."""
    ids = [each.id for exercises in book.lessons.values() for each in exercises]
    yield ["student", "right", "out of", *map(title, book.lessons), *ids, "notes"]
    for student in book.students.values():
        attempts = [student.best(lesson) for lesson in book.lessons]
        verdicts = {id: v for each in attempts if each for id, v in each.verdicts.items()}
        yield [
            student.name,
            "" if student.is_waiting else student.right,
            book.out_of,
            *(each.right if each else "" for each in attempts),
            *(int(bool(verdicts[id])) if id in verdicts else "" for id in ids),
            " | ".join(student.notes())[:30_000],  # A cell in Excel holds 32,767 characters.
        ]


def inert(cell: str | int) -> str:
    """Put an apostrophe wherever a spreadsheet might start to read a formula.

    That includes after a comma or a semicolon, since which of them ends a cell depends on the
    reader's language settings.
    """
    text = re.sub(r"[\x00-\x1f\x7f]", " ", str(cell))
    return re.sub(r'(^|[,;])(?=[\s"]*[-=+@＝＋－＠])', r"\1'", text)


def page_names(students: Iterable[str]) -> dict[str, str]:
    """File names that every system allows, and that differ even where case does not count."""
    pages, taken = {}, set()
    for student in students:
        name = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", student)[:55].strip(". ") or "_"
        name = re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=$|\.)", r"\1_", name)  # Windows'.
        choices = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        name = next(choice for choice in choices if choice.casefold() not in taken)
        taken.add(name.casefold())
        pages[student] = f"{name}.html"
    return pages


def replace(path: Path, text: str) -> None:
    """Write whole or not at all, so that an interruption never leaves half a report."""
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.write_bytes(text.encode("utf-8", "replace"))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def set_aside(folder: Path) -> Path | None:
    """Move an earlier run's reports into a new folder: marks may have been changed by hand."""
    old = [folder / name for name in (GRADES, FEEDBACK, CLASS_PAGE) if (folder / name).exists()]
    if not old:
        return None
    pages = [folder / CLASS_PAGE, *(folder / FEEDBACK).glob("*.html")]
    if not any(page.is_file() and SIGNATURE in page.read_bytes() for page in pages):
        raise ValueError(f"{old[0]} is in the way. Move it, or name another folder after --out.")
    shelves = (folder / f"earlier-{n}" for n in itertools.count(1))
    shelf = next(each for each in shelves if not each.exists())
    shelf.mkdir()
    for path in old:
        path.rename(shelf / path.name)
    return shelf
