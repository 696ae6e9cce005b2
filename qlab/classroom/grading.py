"""Grade a class: read what was handed in, mark the notebooks side by side, and report."""

import os
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import psutil
from tqdm import tqdm

from qlab.classroom.folder import lesson_files
from qlab.classroom.gradebook import Gradebook
from qlab.classroom.kernel import Job
from qlab.classroom.limits import MEGABYTE, Limits
from qlab.classroom.own_exercises import lessons_with
from qlab.classroom.reports import Reports, set_aside
from qlab.classroom.submissions import Lessons, Submission, read_class
from qlab.classroom.supervisor import Marks, Supervisor


def grade_class(
    source: Path,
    out: Path,
    *,
    lessons: Sequence[str] = (),
    own_files: Sequence[Path] = (),
    limits: Limits = Limits(),  # noqa: B008 (it is frozen)
    jobs: int | None = None,
    separator: str = ",",
) -> Gradebook:
    """Write the reports into `out` as the marks come in, so that an interruption keeps them."""
    if out.resolve() == source.resolve():
        raise ValueError(f"{out} holds the submissions. Name another folder after --out.")
    course = chosen(lessons_with(own_files), lessons)
    titles = [file.stem for file in (*lesson_files(), *own_files)]
    submissions = read_class(source, course, titles, skip=out)
    wanted = course if lessons else {key for each in submissions for key in each.lessons}
    book = Gradebook(submissions, {key: course[key] for key in course if key in wanted})

    if shelf := set_aside(out):
        print(f"The reports of an earlier run were moved to {shelf}.", file=sys.stderr)
    reports = Reports(out, book, separator)
    reports.write_all()
    work = {each: job_for(each, course, own_files) for each in submissions if not each.refusal}
    try:
        with closing(mark_all(work, limits, jobs or default_jobs(limits))) as results:
            for each, marks in tqdm(results, "Grading", len(work), unit="notebook"):
                student = book.students[each.student]
                student.work[each] = marks
                reports.update(student)
    finally:
        reports.write_all()
    return book


def chosen(course: Lessons, names: Sequence[str]) -> Lessons:
    keys = [name if name in course else name.zfill(2) for name in names]
    for name, key in zip(names, keys, strict=True):
        if key not in course:
            raise ValueError(f"There is no lesson {name!r}. Choose from {', '.join(course)}.")
    return {key: course[key] for key in course if key in keys or not keys}


def job_for(submission: Submission, course: Lessons, own_files: Sequence[Path]) -> Job:
    ids = [each.id for lesson in submission.lessons for each in course[lesson]]
    return Job(list(submission.cells), ids, [file.resolve() for file in own_files])


def default_jobs(limits: Limits) -> int:
    """One for each core that we may use, if there is memory for all to reach their limit."""
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    return max(1, min(cores, psutil.virtual_memory().total // (limits.megabytes * MEGABYTE)))


def mark_all(
    work: dict[Submission, Job], limits: Limits, jobs: int
) -> Generator[tuple[Submission, Marks], None, None]:
    """Each notebook's marks, as it finishes. The threads only watch; processes do the work."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(jobs)
    try:
        running = {
            pool.submit(Supervisor(job, limits, cancelled).mark): each for each, job in work.items()
        }
        while running:
            # Without a timeout, Windows would not notice Ctrl+C.
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
