"""Clocks and scales for the benchmarks."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path


def seconds(*tasks: Callable[[], object], repeats: int = 9) -> list[float]:
    """Each task's median time. They take turns, so that a busy spell slows all alike."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(1 + repeats):
        for task, taken in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]  # The first round warms up.


def extra_bytes(task: Callable[[], object]) -> int:
    """How far the process's resident memory peaks above where it stood. Linux only."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or the task would reuse freed pages, and seem to need none.
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak so far.
    before = resident("VmRSS")
    task()
    return resident("VmHWM") - before


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def report(what: str, ratio: float, *, at_most: float = 0, at_least: float = 0) -> None:
    """Print a ratio beside its target, if it has one."""
    line = f"  {what}: {ratio:.3g}"
    if at_most:
        line += f" (target at most {at_most}: {'met' if ratio <= at_most else 'MISSED'})"
    if at_least:
        line += f" (target at least {at_least}: {'met' if ratio >= at_least else 'MISSED'})"
    print(line, flush=True)
