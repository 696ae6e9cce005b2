"""Mark one notebook within its limits.

Code can't always be interrupted, and a dead process can't be asked anything. So there is one
remedy for an endless loop, too much memory and a crash alike: end the process, and run the
notebook again without the statement that did it.
"""

import json
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from qlab.classroom.isolation import Family
from qlab.classroom.kernel import Job, serve
from qlab.classroom.limits import Limits
from qlab.exercises.verdict import Verdict

GLANCE = 0.1  # Seconds between looks at the clock and the memory.
SECONDS_TO_START = 180  # The imports are not the student's doing, and are not counted.
MOST_NOTES = 10


@dataclass
class Marks:
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Stopped(Exception):
    """A run had to be ended. The message says why."""


class Supervisor:
    def __init__(self, job: Job, limits: Limits, cancelled: threading.Event) -> None:
        self.job, self.limits, self.cancelled = job, limits, cancelled
        self.marks = Marks()
        self.seconds_left = limits.seconds
        self.step: str | None = None  # The one to blame if the run has to be ended now.
        self.megabytes = 0.0
        self.growth: dict[str | None, float] = defaultdict(float)  # The memory that each step took.

    def mark(self) -> Marks:
        left_out: dict[str, str] = {}
        while self.seconds_left > 0:
            self.marks.notes, self.step = [], None
            self.growth.clear()
            seconds = self.limits.for_the_cells(self.seconds_left)
            try:
                self.run(
                    replace(self.job, ids=self.unchecked(), seconds=seconds, left_out=left_out)
                )
            except Stopped as stop:
                if self.step is None or self.step in left_out:
                    return self.finish(f"The notebook could not be run: {stop}")
                left_out[self.step] = str(stop)
            else:
                return self.finish()
        return self.finish(f"The notebook used up its {self.limits.seconds:g} s.")

    def unchecked(self) -> list[str]:
        return [id for id in self.job.ids if id not in self.marks.verdicts]

    def finish(self, problem: str = "") -> Marks:
        notes = self.marks.notes
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES} more statements failed."]
        if problem:
            notes.append(problem)
        for id in self.unchecked():
            self.marks.verdicts[id] = Verdict("crashed", f"Not checked. {problem}")
        return self.marks

    def run(self, job: Job) -> None:
        with tempfile.TemporaryDirectory(prefix="qlab-", ignore_cleanup_errors=True) as scratch:
            for file in job.own_files:  # The notebook may import them for its own checks.
                shutil.copy(file, scratch)
            family = Family(serve, job, scratch)
            try:
                self.follow(family)
            finally:
                family.end()

    def follow(self, family: Family) -> None:
        self.next_event(family, SECONDS_TO_START)
        while True:
            start = time.monotonic()
            try:
                event = self.next_event(family, self.limits.for_one_step(self.seconds_left))
            finally:
                self.seconds_left -= time.monotonic() - start
            match event:
                case ["step", key, megabytes]:
                    self.weigh(megabytes)
                    self.step = key
                case ["note", text]:
                    self.marks.notes.append(text)
                case ["verdict", id, state, message, mistake]:
                    self.marks.verdicts[id] = Verdict(state, message, mistake)
                case ["done"]:
                    return

    def next_event(self, family: Family, seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while not self.cancelled.is_set():
            code = family.exit_code()  # Asked first, so that last words are still heard.
            try:
                if family.pipe.poll(GLANCE):
                    return json.loads(family.pipe.recv_bytes())
            except (EOFError, OSError, ValueError):
                raise Stopped(death(family.exit_code(wait=1))) from None
            if code is not None:
                raise Stopped(death(code))
            if (megabytes := family.megabytes()) > self.limits.megabytes:
                # The step that crossed the line may only have been the last straw.
                self.weigh(megabytes)
                self.step = max(self.growth, key=self.growth.__getitem__, default=None)
                raise Stopped(f"memory passed the limit of {self.limits.megabytes:,} MB.")
            if time.monotonic() > deadline:
                raise Stopped(f"it was still running after {seconds:.0f} s, and was stopped.")
        raise KeyboardInterrupt

    def weigh(self, megabytes: float) -> None:
        if self.step:
            self.growth[self.step] += megabytes - self.megabytes
        self.megabytes = megabytes


def death(code: int | None) -> str:
    if code is None:
        return "the kernel stopped answering."
    return f"the kernel died ({f'signal {-code}' if code < 0 else f'exit code {code}'})."
