"""Inside a notebook's own process: run its code in IPython, then check its answers.

Each top-level statement is a step, and so is each check. A step is announced before it runs,
so that the supervisor knows what to leave out next time if this process has to be killed.
"""

import ast
import asyncio
import inspect
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from qlab.classroom.isolation import detach, own_megabytes
from qlab.classroom.own_exercises import lessons_with
from qlab.classroom.shell import Shell
from qlab.classroom.submissions import defines
from qlab.exercises.calling import describe
from qlab.exercises.verdict import Verdict

LONGEST_MESSAGE = 2000


@dataclass
class Job:
    cells: list[str]
    ids: list[str]  # The exercises to check.
    own_files: list[Path]
    seconds: float = 0  # No cell starts after this long.
    left_out: dict[str, str] = field(default_factory=dict)  # Steps that had to be stopped, and why.


class Step(NamedTuple):
    key: str
    cell: int
    filename: str
    source: str
    statement: ast.stmt


def serve(job: Job, scratch: str, pipe: Connection) -> None:
    def tell(*event: Any) -> None:
        pipe.send_bytes(json.dumps(event).encode())

    detach(scratch)
    exercises = {each.id: each for own in lessons_with(job.own_files).values() for each in own}
    # Taken before the notebook runs, so that one which replaces the checker replaces only its own.
    checks = [(id, exercises[id].name, exercises[id].check) for id in job.ids]
    run = Run(job, Shell.start(scratch), tell)
    tell("ready")
    run.cells()
    for id, name, check in checks:
        tell("step", id, own_megabytes())
        verdict = run.verdict(id, name, check)
        tell("verdict", id, verdict.state, verdict.message[:LONGEST_MESSAGE], verdict.mistake)
    tell("done")
    time.sleep(60)  # While this process lives, the supervisor can find those that it started.


class Run:
    """One pass through a notebook."""

    def __init__(self, job: Job, shell: Shell, tell: Callable[..., None]) -> None:
        self.job, self.shell, self.tell = job, shell, tell
        self.failures: dict[str, tuple[str, str]] = {}  # By step: its source, and what went wrong.
        self.too_early: list[tuple[Step, str]] = []  # Steps that used a name not yet defined.

    def cells(self) -> None:
        deadline = time.monotonic() + self.job.seconds
        for number, cell in enumerate(self.job.cells, start=1):
            if time.monotonic() > deadline:
                unrun = "\n".join(self.job.cells[number - 1 :])
                self.fail("late", unrun, f"Time ran out before code cell {number}.")
                break
            for step in self.split(number, cell):
                self.take(step)
        # Cells may have been run in another order than they were saved in.
        while ready := [pair for pair in self.too_early if pair[1] in self.shell.user_ns]:
            for step, name in ready:
                self.too_early.remove((step, name))
                del self.failures[step.key]
                self.take(step, tried=name)
        for _, problem in self.failures.values():
            self.tell("note", problem)

    def split(self, number: int, cell: str) -> list[Step]:
        try:
            source = self.shell.transform_cell(cell)  # Magics become plain Python.
            statements = [(ast.unparse(each), each) for each in ast.parse(source).body]
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            line = (getattr(error, "text", None) or "").strip()
            cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
            self.fail(str(number), cell, f"Code cell {number} can't be run. {cause}: {line:.100}")
            return []
        filename = self.shell.compile.cache(source, number)  # Tracebacks can then quote it.
        return [
            Step(f"{number}/{i}", number, filename, text, statement)
            for i, (text, statement) in enumerate(statements)
        ]

    def take(self, step: Step, tried: str = "") -> None:
        where = f"Code cell {step.cell}, at `{step.source.splitlines()[0]:.100}`:"
        if step.key in self.job.left_out:
            return self.fail(step.key, step.source, f"{where} {self.job.left_out[step.key]}")
        if blank_name(step.statement) in self.shell.user_ns:
            return None  # A second, untouched copy of the cell must not wipe out the answer.
        self.tell("step", step.key, own_megabytes())
        try:
            self.execute(step)
        except SystemExit:
            self.fail(step.key, step.source, f"{where} exit() was called, and was ignored.")
        except BaseException as error:
            self.fail(step.key, step.source, f"{where} {headline(error)}")
            if isinstance(error, NameError) and error.name and error.name != tried:
                self.too_early.append((step, error.name))

    def execute(self, step: Step) -> None:
        module: Any = ast.Module([step.statement], type_ignores=[])
        with self.shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
            code = self.shell.compile(module, step.filename, "exec")
        result = eval(code, self.shell.user_ns)
        if inspect.iscoroutine(result):
            asyncio.run(result)

    def fail(self, key: str, source: str, problem: str) -> None:
        self.failures[key] = source, problem[:LONGEST_MESSAGE]

    def verdict(self, id: str, name: str, check: Callable[[Any], Verdict]) -> Verdict:
        if id in self.job.left_out:
            return Verdict("crashed", f"While {name} was being checked: {self.job.left_out[id]}")
        try:
            verdict = check(self.shell.user_ns.get(name, ...))
        except KeyboardInterrupt:
            return Verdict("crashed", f"{name} raised KeyboardInterrupt.")
        if verdict.state != "not attempted":
            return verdict
        for source, problem in self.failures.values():
            if defines(source, name):
                return Verdict("crashed", f"{name} was never defined. {problem}")
        found = name in self.shell.user_ns
        return Verdict("not attempted", f"{name} is {'blank' if found else 'not in the notebook'}.")


def headline(error: BaseException) -> str:
    return describe(error).splitlines()[0].removesuffix(": ")


def blank_name(statement: ast.stmt) -> str | None:
    """The name that a statement defines, if it is a stub as a lesson hands it out."""
    match statement:
        case ast.Assign([ast.Name(name)], ast.Constant(value)) if value is ...:
            return name
        case ast.FunctionDef(name, body=[ast.Raise() as last] | [ast.Expr(), ast.Raise() as last]):
            return name if "NotImplementedError" in ast.unparse(last) else None
    return None
