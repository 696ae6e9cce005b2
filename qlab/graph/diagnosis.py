"""`diagnose`: which layer does the harm, why, and what to do about it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from typing import Any

from torch import nn
from torch.fx import Node

from qlab.core.inttype import is_whole
from qlab.graph.batches import Batches
from qlab.graph.calibration import observe
from qlab.graph.capturing import capture
from qlab.graph.census import Census
from qlab.graph.conversion import convert
from qlab.graph.findings import Finding, find_faults
from qlab.graph.folding import fold_batch_norm
from qlab.graph.model import stored_bytes
from qlab.graph.noise import LayerNoise, measure_noise, weights_sqnr
from qlab.graph.options import merged
from qlab.graph.plan import float_lines, make_plan
from qlab.graph.simulation import Simulator

POOR = 20  # decibels: an error a tenth the size of the output
COLUMNS = ("layer", "at output", "alone", "accumulated", "rounding", "clipping")


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The output's `sqnr`, the noise of the `layers` in graph order, and the `findings`."""

    sqnr: float
    weights_sqnr: float  # The same, had the activations been left in float.
    layers: list[LayerNoise]
    findings: list[Finding]
    options: dict[str, Any]  # Those given, with every finding's added.
    in_float: dict[str, str]
    float_bytes: int
    quantized_bytes: int

    @property
    def ranked(self) -> list[LayerNoise]:
        """The layers, the most harmful first."""
        return sorted(self.layers, key=lambda layer: layer.at_output)

    def _summary(self) -> list[str]:
        lines = [
            f"Output SQNR {self.sqnr:z.0f} dB, or {self.weights_sqnr:z.0f} dB from the weights "
            f"alone. {self.float_bytes:,} bytes in float, {self.quantized_bytes:,} packed.",
            "The arithmetic is simulated in floats, so it is no faster until an engine runs it.",
        ]
        return (
            lines + (self._advice() or ["No known fault was found."]) + float_lines(self.in_float)
        )

    def _advice(self) -> list[str]:
        lines = [str(finding) for finding in self.findings]
        if len(lines) > 1:
            lines.append("The report's .options holds all of these together.")
        if self.sqnr < POOR and self.weights_sqnr > self.sqnr + 10:
            lines.append(
                "The activations make nearly all the noise. More activation_bits throughout, "
                "or weights_only=True, would take no more bytes."
            )
        return lines

    def _rows(self, most: int = 12) -> list[list[str]]:
        return [
            [
                each.name,
                *(f"{sqnr:z.0f} dB" for sqnr in (each.at_output, each.alone, each.accumulated)),
                *(f"{share:.0%}" for share in (1 - each.clipping, each.clipping)),
            ]
            for each in self.ranked[:most]
        ]

    def __repr__(self) -> str:
        rows = [list(COLUMNS), *self._rows()]
        width = max(len(row[0]) for row in rows)
        table = [row[0].ljust(width) + "".join(cell.rjust(13) for cell in row[1:]) for row in rows]
        return "\n".join([*self._summary(), *table])

    def _repr_html_(self) -> str:
        from qlab.display import cards, charts, palette

        summary = cards.note(
            "\n".join(self._summary()), palette.NOTICE if self._advice() else palette.GOOD
        )
        chart = charts.noise_chart(
            [(each.name, each.at_output, each.alone, each.accumulated) for each in self.layers]
        )
        return summary + chart + cards.table(COLUMNS, self._rows())


def diagnose(
    model: nn.Module, batches: Any, *, probes: int = 2, progress: bool = True, **options: Any
) -> Diagnosis:
    """Quantize as `quantize_model` would, and measure 10 · log10(Σ x² / Σ error²) layer by layer.

    All the batches calibrate. The first `probes` of them then run once for each layer.

    >>> from qlab.data import load_images, load_network
    >>> images = load_images("calibration")[0][:32]
    >>> diagnose(load_network(), images, layers={"mix": {"bits": 2}}, progress=False).ranked[0].name
    'mix.conv'
    """
    if not is_whole(probes) or probes < 1:
        raise ValueError(f"probes = {probes!r} is no number of batches. Use 1 or more.")
    batches = Batches(batches, keep=probes)
    captured = capture(model, batches.first)
    plan = make_plan(fold_batch_norm(captured), **options)
    on_grid = {node for group in plan.groups for node in group.nodes}
    censuses: dict[Node, Census] = defaultdict(Census)

    def count(node: Node, value: Any) -> None:
        if node in on_grid:
            censuses[node].add(value)

    grids = observe(plan, batches, progress, also=count)
    simulator = Simulator(plan, grids)
    sqnr, noise = measure_noise(simulator, batches.kept, progress)
    findings = find_faults(simulator, censuses, noise)
    sizes = stored_bytes(captured), stored_bytes(convert(plan, grids))
    mended = reduce(merged, (finding.options for finding in findings), options)
    sqnrs = sqnr, weights_sqnr(plan, batches.kept)
    return Diagnosis(*sqnrs, noise, findings, mended, plan.in_float, *sizes)
