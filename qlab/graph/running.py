"""Run a graph node by node, with a say in each result."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._pytree import tree_leaves

from qlab.graph.batches import bind
from qlab.graph.interface import parts_of

Watch = Callable[[Node, Any], None]


class Watcher(Interpreter):
    """Shows every node's result to a function. Results are freed after their last use."""

    def __init__(self, graph_module: GraphModule, watch: Watch | None = None) -> None:
        super().__init__(graph_module)
        self.interface, self.watch = graph_module.meta["interface"], watch
        self.extra_traceback = False

    def compute(self, node: Node) -> Any:
        return super().run_node(node)

    def run_node(self, node: Node) -> Any:
        value = self.compute(node)
        if self.watch:
            self.watch(node, value)
        return value

    def __call__(self, batch: Any) -> list[torch.Tensor]:
        """The float tensors that the graph returns for a calibration batch."""
        call = bind(self.interface.signature, batch)
        self.interface.check(call)
        with torch.no_grad():
            results = self.run(*tree_leaves(parts_of(call)), enable_io_processing=False)
        return [x for x in tree_leaves(results) if torch.is_tensor(x) and x.is_floating_point()]
