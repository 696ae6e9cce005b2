"""A class's marks as plain data: by student, by exercise, and by misconception."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from qlab.classroom.submissions import Lessons, Submission
from qlab.classroom.supervisor import Marks
from qlab.exercises.kinds import Exercise
from qlab.exercises.verdict import Verdict


class Attempt(NamedTuple):
    """One lesson in one notebook."""

    file: str
    verdicts: dict[str, Verdict]

    @property
    def right(self) -> int:
        return sum(map(bool, self.verdicts.values()))


class Misconception(NamedTuple):
    lesson: str
    exercise: str
    name: str
    diagnosis: str
    students: int
    out_of: int  # Those who handed in the lesson.


@dataclass
class Student:
    name: str
    lessons: Lessons
    work: dict[Submission, Marks | None] = field(default_factory=dict)  # None until it is graded.

    @property
    def is_waiting(self) -> bool:
        return any(marks is None and not each.refusal for each, marks in self.work.items())

    @property
    def has_notes(self) -> bool:
        return bool(self.notes())

    @property
    def right(self) -> int:
        return sum(best.right for best in map(self.best, self.lessons) if best)

    def attempts(self, lesson: str) -> list[Attempt]:
        return [
            Attempt(each.file, {e.id: marks.verdicts[e.id] for e in self.lessons[lesson]})
            for each, marks in self.work.items()
            if marks and lesson in each.lessons
        ]

    def best(self, lesson: str) -> Attempt | None:
        """The attempt that counts. An export's dates don't say reliably which came last."""
        return max(self.attempts(lesson), key=lambda attempt: attempt.right, default=None)

    def notes(self) -> list[str]:
        notes = []
        for each, marks in self.work.items():
            lines = marks.notes if marks else [each.refusal or "Not graded yet."]
            notes += [f"{each.file}: {line}" for line in lines]
        for lesson in self.lessons:
            if len(attempts := self.attempts(lesson)) > 1:
                files = ", ".join(f"{each.file} ({each.right} right)" for each in attempts)
                times = f"{title(lesson).capitalize()} was handed in {len(attempts)} times"
                notes.append(f"{times}: {files}. The best counts.")
        return notes


class Gradebook:
    def __init__(self, submissions: Iterable[Submission], lessons: Lessons) -> None:
        self.lessons = lessons
        self.out_of = sum(map(len, lessons.values()))
        self.students: dict[str, Student] = {}
        for each in sorted(submissions, key=lambda each: each.student.casefold()):
            student = self.students.setdefault(each.student, Student(each.student, lessons))
            student.work[each] = None

    def verdicts(self, lesson: str, exercise: Exercise) -> list[Verdict]:
        attempts = (student.best(lesson) for student in self.students.values())
        return [attempt.verdicts[exercise.id] for attempt in attempts if attempt]

    def states(self, lesson: str, exercise: Exercise) -> Counter[str]:
        return Counter(verdict.state for verdict in self.verdicts(lesson, exercise))

    def misconceptions(self) -> list[Misconception]:
        """Every known mistake that somebody made, the most common first."""
        found = []
        for lesson, exercises in self.lessons.items():
            for exercise in exercises:
                verdicts = self.verdicts(lesson, exercise)
                counts = Counter(verdict.mistake for verdict in verdicts)
                diagnoses = {mistake.name: mistake.diagnosis for mistake in exercise.mistakes}
                found += [
                    Misconception(lesson, exercise.id, name, diagnosis, counts[name], len(verdicts))
                    for name, diagnosis in diagnoses.items()
                    if counts[name]
                ]
        return sorted(found, key=lambda each: -each.students)

    def summary(self) -> str:
        work = [pair for student in self.students.values() for pair in student.work.items()]
        graded = sum(marks is not None for _, marks in work)
        refused = sum(bool(each.refusal) for each, _ in work)
        parts = [f"{count(graded, 'notebook')} graded"]
        if refused:
            parts.append(f"{count(refused, 'file')} could not be graded")
        if waiting := len(work) - graded - refused:
            parts.append(f"{waiting} NOT GRADED YET")
        return f"{count(len(self.students), 'student')}: {', '.join(parts)}."


def title(lesson: str) -> str:
    """A bare 01 would turn into 1 in a spreadsheet."""
    return f"lesson {lesson}" if lesson.isdecimal() else lesson


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
