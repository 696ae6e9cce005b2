"""Tell whose file it is from its path, as course systems and students write it."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from qlab.classroom.files import NOTEBOOK, File

EXPORTS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_",  # Moodle
        r".+?_(?P<name>[^_]+)_attempt_\d{4}-\d\d-\d\d",  # Blackboard
        r"(?P<id>\d+)-\d+ - (?P<name>.+?) - ",  # Brightspace
        r"(?P<name>[^_]+)_(?i:late_)?(?P<id>\d{3,})_\d{3,}_",  # Canvas
    )
]
# What a file's name says about the work, and not about its author.
LABELS = (
    r"(lesson|lab|hw|homework|assignment|week|untitled)[ _-]?\d*"
    r"|copy( of| ?\d+)?|final|solved|solutions?|submission|v\d+"
)
SEPARATORS = " _-."


def owners(files: Sequence[File], titles: Iterable[str], fallback: str) -> list[str]:
    """Each file's student. `titles` are the lessons' own file names, which name nobody."""
    words = "|".join([*(re.escape(title).replace("_", "[ _-]") for title in titles), LABELS])
    labels = re.compile(rf"(?<![^\W_])({words})(?![^\W_])|\(\d\d?\)", re.IGNORECASE)
    wrapper = shared_folders(files)

    def owner(file: File) -> str:
        inside = file.parts[: len(wrapper)] == wrapper
        first, *deeper = file.parts[len(wrapper) :] if inside else file.parts
        if exported := next(filter(None, map(from_export, file.parts)), None):
            return exported
        if deeper and not first.lower().endswith(".zip"):
            return first
        name = labels.sub("", stem(first)).strip(SEPARATORS)
        return name or (wrapper[-1].removesuffix(".zip") if wrapper else fallback)

    names = [owner(file) for file in files]
    students = {name for name, file in zip(names, files, strict=True) if file.is_notebook}
    return [name if name in students else nearest(name, students) for name in names]


def shared_folders(files: Sequence[File]) -> tuple[str, ...]:
    """The folders around the whole class, as when an export was unpacked and zipped again."""
    work = [file for file in files if file.is_notebook or file.is_zip or len(file.parts) > 1]
    folders = [file.parts[:-1] for file in work]
    levels = map(set, zip(*folders, strict=False))
    return tuple(level.pop() for level in takewhile(lambda level: len(level) == 1, levels))


def from_export(part: str) -> str | None:
    for pattern in EXPORTS:
        if match := pattern.match(part):
            number = match.groupdict().get("id")  # It keeps two students of one name apart.
            return f"{match['name']} ({number})" if number else match["name"]
    return None


def stem(name: str) -> str:
    return NOTEBOOK.sub("", name) if NOTEBOOK.search(name) else name.rsplit(".", 1)[0]


def nearest(name: str, students: set[str]) -> str:
    """student01_report.pdf belongs with the notebook of student01, if there is one."""
    starts = (name[:i] for i in reversed(range(len(name))) if name[i] in SEPARATORS)
    return next((start for start in starts if start in students), name)
