"""Run data through the float graph, and let one observer watch each group."""

from typing import Any

from torch import Tensor
from torch.fx import Node
from tqdm.auto import tqdm

from qlab.core.qparams import QParams
from qlab.graph.batches import Batches
from qlab.graph.plan import Plan
from qlab.graph.running import Watch, Watcher
from qlab.graph.sharing import Group

Grids = dict[Group, QParams]


def calibrate(plan: Plan, batches: Any, *, progress: bool = True) -> Grids:
    """The qparams of each of the plan's groups. No batch is kept.

    >>> import torch
    >>> from qlab.graph import capture, make_plan
    >>> x = torch.tensor([[0.0], [7.0]])
    >>> plan = make_plan(capture(torch.nn.Linear(1, 1), x), bits=3)
    >>> calibrate(plan, x, progress=False)[plan.groups[0]]
    QParams(scale=1.0, zero_point=0, dtype='uint3')
    """
    return observe(plan, Batches(batches), progress)


def observe(plan: Plan, batches: Batches, progress: bool, also: Watch | None = None) -> Grids:
    observers = {group: plan.settings_for(group).new_observer() for group in plan.groups}
    # A mover's values are among its input's. Counting them again would tilt a histogram.
    repeats = {*plan.movers, *(layer.output for layer in plan.layers if layer.op == "cat")}
    watching = {n: observers[g] for g in plan.groups for n in g.nodes if n not in repeats}

    def watch(node: Node, value: Any) -> None:
        if node in watching:
            watching[node](value)
        if also:
            also(node, value)

    run = Watcher(plan.graph_module, watch)
    bar = tqdm(batches, "Calibrating", batches.count, leave=False, disable=not progress)
    for number, batch in enumerate(bar):
        try:
            outputs = run(batch)
        except ValueError:
            refuse_nan(plan, batch, number)
            raise
        if any(map(has_nan, outputs)):
            refuse_nan(plan, batch, number)
    return {group: observer.calculate_qparams() for group, observer in observers.items()}


def has_nan(value: Any) -> bool:
    return isinstance(value, Tensor) and bool(value.isnan().any())


def refuse_nan(plan: Plan, batch: Any, number: int) -> None:
    """Run a batch again, and stop where a NaN first appears."""

    def watch(node: Node, value: Any) -> None:
        if has_nan(value) and node.op != "get_attr":  # A weight's NaN shows in its layer.
            kind = "the input" if node.op == "placeholder" else "the layer"
            raise ValueError(
                f"In calibration batch {number}, NaN first appears in {kind} "
                f"{plan.names[node]!r}: {int(value.isnan().sum())} of {value.numel()} values. "
                "No grid holds NaN. Mend the data, or that layer and its weights."
            ) from None

    Watcher(plan.graph_module, watch)(batch)
