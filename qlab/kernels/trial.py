"""Try an edited kernel in a process of its own, where a crash costs nobody their notebook."""

import signal
import subprocess
import sys
from pathlib import Path

from qlab.kernels.compiler import BuildError
from qlab.kernels.schema import SCHEMA

MOST_SECONDS = 60
SCRIPT = """
import ctypes, sys, torch
path, namespace, schema = sys.argv[1:]
torch.library.define(f"{namespace}::linear", schema)
ctypes.CDLL(path)
x, w = torch.ones(3, 70, dtype=torch.uint8), torch.ones(5, 70, dtype=torch.int8)
ones = torch.ones(5)
getattr(torch.ops, namespace).linear(x, 1.0, 0, w, ones, ones.int(), ones, 1.0, 0, 0, 255, x.dtype)
"""


def try_out(library: Path, namespace: str) -> None:
    """Run one small layer. This finds gross faults, and says nothing about the answers."""
    # -P: a file called torch.py in the learner's folder must not be imported.
    command = [sys.executable, "-P", "-c", SCRIPT, str(library), namespace, SCHEMA]
    try:
        run = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=MOST_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise BuildError(
            f"The edit compiles, but a small layer took over {MOST_SECONDS} s, so it was not "
            "loaded. Look for a loop that never ends."
        ) from None
    if run.returncode < 0:
        raise BuildError(
            f"The edit compiles, but crashed on a small layer ({signal.strsignal(-run.returncode)})"
            ", so it was not loaded. Look for an index out of range or a division by zero."
        )
    if run.returncode:
        raise BuildError(
            "The edit compiles, but failed on a small layer, so it was not loaded.\n"
            + run.stderr[-1500:]
        )
