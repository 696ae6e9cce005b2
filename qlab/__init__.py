"""Learn neural-network quantization: see it, write it, and get the real engines' integers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qlab import data
from qlab.core.choose import choose_qparams
from qlab.core.error import measure_error
from qlab.core.inttype import IntType
from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.core.quantize import fake_quantize, quantize, quantize_per_channel, quantize_per_tensor

if TYPE_CHECKING:
    from qlab import explorers
    from qlab.exercises.course import exercise, progress
    from qlab.explorers.tensors import explore

__all__ = [
    "IntType",
    "QParams",
    "QTensor",
    "choose_qparams",
    "data",
    "exercise",
    "explore",
    "explorers",
    "fake_quantize",
    "measure_error",
    "progress",
    "quantize",
    "quantize_per_channel",
    "quantize_per_tensor",
]


def __getattr__(name: str) -> Any:
    """Load the teaching parts on first use, so that `import qlab` needs no plots or widgets."""
    if name == "explorers":
        return import_module("qlab.explorers")
    if name == "explore":
        return import_module("qlab.explorers.tensors").explore
    if name in ("exercise", "progress"):
        return getattr(import_module("qlab.exercises.course"), name)
    raise AttributeError(f"module 'qlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
