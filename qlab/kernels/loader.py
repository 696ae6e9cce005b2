"""Put kernels behind the schema: qlab's own as `torch.ops.qlab.linear`, and edits beside it."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from qlab.kernels.compiler import HERE, BuildError, cached_path, compile_to, fingerprint
from qlab.kernels.schema import declare, python_kernel
from qlab.kernels.trial import try_out

Operator = Callable[..., Tensor]


@dataclass(frozen=True, repr=False)
class Status:
    """Which kernel is behind `torch.ops.qlab.linear`. It is true if that is the C++ one."""

    obstacle: str = ""

    def __bool__(self) -> bool:
        return not self.obstacle

    def __repr__(self) -> str:
        if self:
            return "torch.ops.qlab.linear runs in C++."
        return f"torch.ops.qlab.linear runs in Python: the same codes, slowly. {self.obstacle}"


def source() -> str:
    """The C++ of the kernel, to read, or to edit and hand to `build`.

    >>> "sum += d_x[k] * q_w[k];" in source()
    True
    """
    return (HERE / "linear.cpp").read_text(encoding="utf-8")


@cache
def load() -> Status:
    """Compile the kernel unless it is cached, and say how that went. First use does this too.

    >>> repr(load()).startswith("torch.ops.qlab.linear runs in")
    True
    """
    try:
        load_library(source(), "qlab")
    except BuildError as error:
        return Status(str(error))
    return Status()


def build(source: str) -> Operator:
    """Compile an edited `source()` into a new operator, for `linear(..., operator=...)`.

    `torch.ops.qlab.linear` and earlier builds stay as they are. If there is no compiler, or
    the edit does not compile or crashes in a trial run, a `BuildError` says so.

    >>> build("int sum = 0")  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    BuildError: The compiler stopped, and nothing has changed.
    """
    if not isinstance(source, str):
        raise TypeError(
            f"source = {source!r:.60} is not text. Pass C++, such as an edited source()."
        )
    namespace = f"qlab_{fingerprint(source)}"
    load_library(source, namespace, vet=partial(try_out, namespace=namespace))
    return declare(namespace)


LOADED: dict[str, ctypes.CDLL] = {}


def load_library(source: str, namespace: str, vet: Callable[[Path], None] | None = None) -> None:
    """Opening a library is what registers its kernel with the dispatcher."""
    if namespace in LOADED:
        return
    path = cached_path(source, namespace)
    try:
        LOADED[namespace] = ctypes.CDLL(str(path))
    except OSError:  # It was never built, or what is there is of no use.
        try:
            compile_to(path, source, namespace, vet)
            LOADED[namespace] = ctypes.CDLL(str(path))
        except OSError as error:
            raise BuildError(f"The library could not be built or opened: {error}") from error


def until_compiled(*arguments: Any) -> Tensor:
    """The kernel for every device. Once there is one for the CPU, the dispatcher prefers that."""
    load()
    return python_kernel(*arguments)


OPERATOR: Operator = declare("qlab")
torch.library.impl("qlab::linear", "default", until_compiled)
