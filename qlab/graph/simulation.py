"""Run the float graph with only some of its layers quantized, to see what each one does."""

from collections.abc import Callable, Collection
from typing import Any

from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from qlab.core.fake import fake_quantize
from qlab.core.qparams import QParams
from qlab.graph.calibration import Grids
from qlab.graph.conversion import all_weights, grid_of_each
from qlab.graph.layers import Layer
from qlab.graph.plan import Plan
from qlab.graph.running import Watch, Watcher

Damage = Callable[[Tensor, QParams], Tensor]


def clip_only(x: Tensor, qparams: QParams) -> Tensor:
    """What a grid would do if it clipped but never rounded."""
    lo, hi = qparams.range
    return x.clamp(lo - qparams.scale / 2, hi + qparams.scale / 2)


class Simulator:
    """A calibrated plan, in which each layer can be switched between float and quantized."""

    def __init__(self, plan: Plan, grids: Grids) -> None:
        self.plan, self.grid_of = plan, grid_of_each(grids)
        self.weights = all_weights(plan, grids)

    def runner(self, quantized: Collection[Layer], watch: Watch | None = None) -> Watcher:
        return PartlyQuantized(self, quantized, watch)

    def result(self, layer: Layer, values: Callable[[Node], Any], damage: Damage) -> Tensor:
        """The layer's output, with the damage done to what it reads and to what it writes."""

        def operand(node: Node) -> Any:
            if node in layer.inputs:
                return damage(values(node), self.grid_of[node])
            # A weight's grid covers all of it, so it is rounded but never clipped.
            codes = self.weights[layer].codes.get(node) if damage is fake_quantize else None
            return values(node) if codes is None else codes.dequantize()

        result = evaluate(layer.node, operand)
        if layer.output is not layer.node:
            result = evaluate(layer.output, lambda _: result)
        return damage(result, self.grid_of[layer.output]) if layer.inputs else result


def evaluate(node: Node, values: Callable[[Node], Any]) -> Any:
    assert callable(node.target)
    return node.target(*map_arg(node.args, values), **map_arg(node.kwargs, values))


class PartlyQuantized(Watcher):
    def __init__(
        self, simulator: Simulator, quantized: Collection[Layer], watch: Watch | None
    ) -> None:
        super().__init__(simulator.plan.graph_module, watch)
        self.simulator = simulator
        self.layers = {layer.node: layer for layer in quantized}
        self.fused = {layer.output for layer in quantized}

    def compute(self, node: Node) -> Any:
        if node in self.layers:
            return self.simulator.result(self.layers[node], self.env.__getitem__, fake_quantize)
        if node in self.fused:  # Its layer has applied this ReLU already.
            return self.env[node.all_input_nodes[0]]
        return super().compute(node)
