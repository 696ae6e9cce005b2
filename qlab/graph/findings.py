"""The usual reasons why a quantized model breaks, each with the option that mends it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch.fx import Node

from qlab.graph.census import Census
from qlab.graph.layers import Layer
from qlab.graph.noise import LayerNoise
from qlab.graph.sharing import Group
from qlab.graph.simulation import Simulator
from qlab.graph.vocabulary import WEIGHTED, argument, stored

# A range 32 times wider than its values need leaves them 3 bits of 8.
WASTEFUL = 32
# A range 1,024 times too wide still leaves them 6 bits of 16.
FITS_16_BITS = 1024
# One layer that alone leaves the output less than this many decibels decides the result.
RUINOUS = 10


@dataclass(frozen=True, repr=False)
class Finding:
    """What is wrong and where. `quantize_model(..., **finding.options)` mends it."""

    kind: str
    where: str
    message: str
    options: dict[str, Any]

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{self.message} Try {options}."


def find_faults(
    simulator: Simulator, censuses: Mapping[Node, Census], noise: list[LayerNoise]
) -> list[Finding]:
    """The findings, with those at the most harmful layer first.

    Outliers come before all, in graph order, since one causes more of them downstream.
    """
    found: list[tuple[Finding, list[Layer]]] = []
    for group in simulator.plan.groups:
        finding = strays(simulator, group, censuses) or starved(simulator, group, censuses)
        if finding:
            found.append((finding, simulator.plan.layers_at(group)))
    for layer in simulator.plan.layers:
        found += [(finding, [layer]) for finding in weight_faults(simulator, layer)]
    harm = dict(zip(simulator.plan.layers, (row.at_output for row in noise), strict=True))
    explained = {layer for _, layers in found for layer in layers}
    # One finding for them all: a bad tensor is only spared if its writer and readers all are.
    if noisy := [each for each in harm if harm[each] < RUINOUS and each not in explained]:
        noisy.sort(key=harm.__getitem__)
        listed = ", ".join(f"{layer.name} ({harm[layer]:z.0f} dB)" for layer in noisy)
        message = f"One quantized layer is enough to ruin the output: {listed}."
        found.append((Finding("noisy", noisy[0].name, message, in_float(noisy)), noisy))
    worst_first = sorted(found, key=lambda pair: min(harm[layer] for layer in pair[1]))
    outliers = [finding for finding, _ in found if finding.kind == "outlier"]
    return outliers + [finding for finding, _ in worst_first if finding.kind != "outlier"]


def in_float(layers: list[Layer]) -> dict[str, Any]:
    return {"keep_float": [layer.name for layer in layers]}


def each_with(layers: list[Layer], **options: Any) -> dict[str, Any]:
    return {"layers": {layer.name: dict(options) for layer in layers}}


def strays(simulator: Simulator, group: Group, censuses: Mapping[Node, Census]) -> Finding | None:
    for node, name in zip(group.nodes, group.tensors, strict=True):
        share, reach = censuses[node].strays() or (0, 0)
        grid = simulator.grid_of[node]
        spare_levels = max(grid.dtype.levels // 256, 1)
        span = max(map(abs, grid.range))
        if share and span > WASTEFUL * spare_levels * reach:  # Otherwise the grid has coped.
            layers = simulator.plan.layers_at(group)
            message = (
                f"{name} holds the value {censuses[node].extreme:.3g}, an outlier or a mask. "
                f"{100 * share:.2g}% of its nonzero values lie far out, and the rest, within about "
                f"±{reach:.3g}, get a step of {grid.scale:.3g}."
            )
            # The percentile observer gives up 0.01% of the values. It can't lose more than that.
            if share < 5e-5 and simulator.plan.settings_for(group).observer != "percentile":
                return Finding("outlier", name, message, each_with(layers, observer="percentile"))
            if span <= FITS_16_BITS * reach:  # This costs no bytes, where float weights would.
                return Finding("outlier", name, message, each_with(layers, activation_bits=16))
            return Finding("outlier", name, message, in_float(layers))
    return None


def starved(simulator: Simulator, group: Group, censuses: Mapping[Node, Census]) -> Finding | None:
    plan = simulator.plan
    for layer in plan.layers_at(group):
        inputs = [node for node in layer.inputs if node in group.nodes and censuses[node].extreme]
        if len(inputs) < 2:
            continue
        small, *_, large = sorted(inputs, key=lambda node: abs(censuses[node].extreme))
        sizes = abs(censuses[small].extreme), abs(censuses[large].extreme)
        # If only the add reads it, a grid of its own is no help: the sum is rounded as coarsely.
        # That loses something only if it is a whole layer's work, not a float formula's last term.
        read_elsewhere = len(small.users) > 1
        matters = layer.op == "cat" or read_elsewhere or small in plan.writers
        if matters and sizes[1] > WASTEFUL * sizes[0]:
            message = (
                f"{plan.names[small]} reaches {sizes[0]:.3g}, but {layer.name} makes it share a "
                f"grid with {plan.names[large]}, which reaches {sizes[1]:.3g}. "
                f"The step is {simulator.grid_of[small].scale:.3g}."
            )
            unshare = layer.op == "add" and read_elsewhere
            options = {"share_adds": False} if unshare else in_float([layer])
            return Finding("starved", plan.names[small], message, options)
    return None


def weight_faults(simulator: Simulator, layer: Layer) -> Iterator[Finding]:
    if layer.op not in WEIGHTED:
        return
    slots = WEIGHTED[layer.op]
    weight = stored(simulator.plan.graph_module, argument(layer.node, slots.weight))
    reach = weight.movedim(slots.axis, 0).flatten(1).abs().amax(1)
    small = (reach > 0) & (WASTEFUL * reach < reach.max())
    if layer.settings.granularity == "tensor" and small.float().mean() >= 0.25:
        message = (
            f"The channels of {layer.name} are uneven: {int(small.sum())} of {len(reach)} stay "
            f"below {reach[small].max():.3g}, and share a scale with one that reaches "
            f"{reach.max():.3g}. Folding a batch norm with a tiny variance can do this."
        )
        options = each_with([layer], granularity="channel")
        yield Finding("uneven channels", layer.name, message, options)
    if (widened := simulator.weights[layer].widened) > 1:
        message = (
            f"The bias of {layer.name} came near the limit of int32, so a weight scale was made "
            f"{widened:.3g} times wider, and those weights have fewer levels."
        )
        yield Finding("bias", layer.name, message, in_float([layer]))
