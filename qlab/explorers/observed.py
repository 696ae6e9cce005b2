"""The observers on offer in `explore`, beside plain min-max."""

from typing import Any

from torch import Tensor

from qlab.core.inttype import IntType
from qlab.core.qparams import QParams
from qlab.observers import HistogramObserver, PercentileObserver
from qlab.observers.observer import Observer

OBSERVERS: dict[str, tuple[type[Observer], dict[str, Any]]] = {
    "percentile 99": (PercentileObserver, {"percentile": 99}),
    "percentile 99.9": (PercentileObserver, {"percentile": 99.9}),
    "percentile 99.99": (PercentileObserver, {"percentile": 99.99}),
    "greedy": (HistogramObserver, {"search": "greedy"}),
    "optimal": (HistogramObserver, {"search": "optimal"}),
}


def observed_grids(name: str, x: Tensor, symmetric: bool, widths: range) -> dict[int, QParams]:
    """The observer's grid for each number of bits, so that a slider need only look it up."""
    kind, options = OBSERVERS[name]
    observer = kind(symmetric=symmetric, **options)
    observer(x)
    grids = {}
    for bits in widths:
        observer.dtype = IntType(bits, signed=True)  # What it keeps of x is the same for all.
        grids[bits] = observer.calculate_qparams()
    return grids


def observer_code(name: str, symmetric: bool, bits: int) -> str:
    """A line to copy, which runs that observer on x."""
    kind, options = OBSERVERS[name]
    given = ", ".join(f"{key}={v!r}" for key, v in {"symmetric": symmetric, **options}.items())
    made = f"qlab.{kind.__name__}('int{bits}', {given})"
    return f"observer = {made}; observer(x); observer.calculate_qparams()"
