"""Measure each layer's noise: alone, on top of the earlier layers', and at the model's output."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.fx import Node
from tqdm.auto import tqdm

from qlab.core.error import decibels
from qlab.core.fake import fake_quantize
from qlab.graph.conversion import store_weights
from qlab.graph.draft import Draft
from qlab.graph.plan import Plan
from qlab.graph.running import Watcher
from qlab.graph.simulation import Simulator, clip_only
from qlab.graph.weights import quantize_weights


@dataclass(frozen=True)
class LayerNoise:
    """Three SQNRs in decibels, and the split of the first one's error."""

    name: str
    op: str
    alone: float  # At its output, when only this layer is quantized.
    accumulated: float  # At its output, when every layer is.
    at_output: float  # At the model's output, when only this layer is: its harm.
    clipping: float  # The share of its own error that clipping makes. The rest is rounding.


class Energy:
    """Running sums of the squares of a signal and of its error."""

    def __init__(self) -> None:
        self.signal = self.noise = 0.0

    def add(self, exact: Iterable[Tensor], rough: Iterable[Tensor]) -> None:
        for x, y in zip(exact, rough, strict=True):
            finite = x.isfinite()  # A mask of −inf is no signal.
            self.signal += float(x.where(finite, 0).double().square().sum())
            self.noise += float((y - x).where(finite, 0).double().square().sum())

    @property
    def sqnr(self) -> float:
        return decibels(self.signal, self.noise)


def measure_noise(
    simulator: Simulator, batches: Sequence[Any], progress: bool
) -> tuple[float, list[LayerNoise]]:
    """The SQNR of the whole quantized model, and each layer's part in it."""
    layers = simulator.plan.layers
    sums: dict[tuple[object, str], Energy] = defaultdict(Energy)
    for batch in tqdm(batches, "Measuring", leave=False, disable=not progress):
        measure_batch(simulator, batch, sums)
    rows = []
    for layer in layers:
        rounding, clipping = sums[layer, "rounding"].noise, sums[layer, "clipping"].noise
        sqnrs = [sums[layer, kind].sqnr for kind in ("alone", "accumulated", "at output")]
        share = clipping / (rounding + clipping or 1)
        rows.append(LayerNoise(layer.name, layer.op, sqnrs[0], sqnrs[1], sqnrs[2], share))
    return sums["model", "at output"].sqnr, rows


def weights_sqnr(plan: Plan, batches: Sequence[Any]) -> float:
    """The SQNR of the model's output when the weights are quantized, and nothing else."""
    draft, energy = Draft(plan.graph_module), Energy()
    store_weights(
        draft, {each: quantize_weights(plan.graph_module, each, None) for each in plan.layers}
    )
    exact, rough = Watcher(plan.graph_module), Watcher(draft.finish())
    for batch in batches:
        energy.add(exact(batch), rough(batch))
    return energy.sqnr


def measure_batch(simulator: Simulator, batch: Any, sums: dict[tuple[object, str], Energy]) -> None:
    layers = simulator.plan.layers
    exact: dict[Node, Any] = {}
    wanted = {node for layer in layers for node in (*layer.node.all_input_nodes, layer.output)}
    ending_in = {layer.output: layer for layer in layers}

    def keep(node: Node, value: Any) -> None:
        if node in wanted:
            exact[node] = value

    def compare(node: Node, value: Any) -> None:
        if node in ending_in:
            sums[ending_in[node], "accumulated"].add([exact[node]], [value])

    outputs = simulator.runner([], keep)(batch)
    sums["model", "at output"].add(outputs, simulator.runner(layers, compare)(batch))
    for layer in layers:
        clipped = simulator.result(layer, exact.__getitem__, clip_only)
        quantized = simulator.result(layer, exact.__getitem__, fake_quantize)
        sums[layer, "alone"].add([exact[layer.output]], [quantized])
        sums[layer, "clipping"].add([exact[layer.output]], [clipped])
        sums[layer, "rounding"].add([clipped], [quantized])
        sums[layer, "at output"].add(outputs, simulator.runner([layer])(batch))
