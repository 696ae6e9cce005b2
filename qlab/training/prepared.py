"""A model that computes what its quantized form would, and keeps float weights to train."""

import copy
from functools import cached_property
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from qlab.core.fake import fake_quantize
from qlab.graph.batches import Batches
from qlab.graph.calibration import observe
from qlab.graph.capturing import capture
from qlab.graph.draft import Draft
from qlab.graph.folding import fold_batch_norm
from qlab.graph.model import QuantizedModel, converted
from qlab.graph.plan import Plan, make_plan
from qlab.graph.sharing import Group
from qlab.graph.vocabulary import WEIGHTED, argument, is_stored, op_of, stored
from qlab.graph.weights import quantize_weights
from qlab.quiet import quietly
from qlab.training.grids import Grid, LearnedGrid, ObservedGrid


def prepare(
    model: nn.Module,
    batches: Any,
    *,
    learn_steps: bool = True,
    progress: bool = True,
    **options: Any,
) -> "PreparedModel":
    """A trainable copy of the model, which starts as `quantize_model` with these options ends.

    The activations' step sizes are parameters too. With `learn_steps=False` their ranges
    follow a moving average instead. A weight's grid always spans the weight as it stands.
    Batch norm is folded and dropout is left out, in both modes.

    >>> x = torch.eye(2)
    >>> prepared = prepare(nn.Linear(2, 1), x, bits=4, progress=False)
    >>> prepared(x).sum().backward()
    >>> prepared.convert()(x).equal(prepared(x))
    True
    """
    batches = Batches(batches)
    plan = make_plan(fold_batch_norm(capture(model, batches.first)), **options)
    calibrated = observe(plan, batches, progress)
    kind = LearnedGrid if learn_steps else ObservedGrid
    unfreeze(plan.graph_module)
    return PreparedModel(plan.graph_module, [kind(calibrated[g]) for g in plan.groups], options)


def unfreeze(graph_module: GraphModule) -> None:
    """Capturing froze the parameters, and folding made plain tensors of some."""
    for node in graph_module.graph.nodes:
        slots = WEIGHTED.get(op_of(node))
        for operand in [argument(node, slots.weight), argument(node, slots.bias)] if slots else []:
            if is_stored(operand) and type(value := stored(graph_module, operand)) is Tensor:
                owner, _, name = operand.target.rpartition(".")
                setattr(graph_module.get_submodule(owner), name, nn.Parameter(value))
    for parameter in graph_module.parameters():
        parameter.requires_grad_(parameter.is_floating_point())


class PreparedModel(nn.Module):
    """Called and trained like the model, with `fake_quantize` on each tensor that has a grid.

    `prepare` makes one.

    >>> prepare(nn.Linear(2, 1), torch.eye(2), progress=False)  # 2 weights, a bias and 2 steps
    PreparedModel: 2 activation grids, 5 float parameters
    """

    def __init__(
        self, graph_module: GraphModule, grids: list[Grid], options: dict[str, Any]
    ) -> None:
        super().__init__()
        self.graph_module, self.grids = graph_module, nn.ModuleList(grids)
        self._options = copy.deepcopy(options)

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(self.graph_module, **self._options)

    def __deepcopy__(self, memo: dict[int, Any]) -> "PreparedModel":
        """A plan points into its own graph, so a copy of the model has to make another."""
        with quietly():
            graph_module = copy.deepcopy(self.graph_module, memo)
        grids: Any = copy.deepcopy(self.grids, memo)
        return PreparedModel(graph_module, grids, self._options).train(self.training)

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "torch.save can't bring back a PreparedModel's graph. Save its .state_dict(), "
            "and load that into a model prepared with the same options."
        )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        inputs = tree_leaves(self.graph_module.meta["interface"].bind(args, kwargs))
        run = FakeQuantized(self._plan, self._grids_of(self._plan))
        results = run.run(*inputs, enable_io_processing=False)
        # Only now may a grid move: all the tensors that share it had to meet the same one.
        for grid, ends in run.ends_seen.items():
            grid.follow(*torch.stack(ends).aminmax())
        return self.graph_module.graph.process_outputs(results)

    def convert(self) -> QuantizedModel:
        """The quantized model for the weights and grids as they stand. Training can go on."""
        draft = Draft(self.graph_module)
        draft.constants = copy.deepcopy(draft.constants)
        plan = make_plan(draft.finish().requires_grad_(False), **self._options)
        grids = self._grids_of(plan)
        return converted(plan, {group: grid.qparams for group, grid in grids.items()})

    def _grids_of(self, plan: Plan) -> dict[Group, Any]:
        return dict(zip(plan.groups, self.grids, strict=True))

    def __repr__(self) -> str:
        count = sum(parameter.numel() for parameter in self.parameters())
        return f"PreparedModel: {len(self.grids)} activation grids, {count:,} float parameters"


class FakeQuantized(Interpreter):
    """Runs the float graph, and rounds wherever `convert` would put a quantize node."""

    def __init__(self, plan: Plan, grids: dict[Group, Grid]) -> None:
        super().__init__(plan.graph_module)
        self.extra_traceback = False
        self.plan, self.readers, self.writers = plan, plan.readers, plan.writers
        self.layers = {layer.node: layer for layer in plan.layers}
        self.grid_of = {node: grid for group, grid in grids.items() for node in group.nodes}
        self.ends_seen: dict[ObservedGrid, list[Tensor]] = {}

    def rounded(self, node: Node, x: Tensor) -> Tensor:
        grid = self.grid_of[node]
        if isinstance(grid, ObservedGrid) and grid.training and x.numel():
            finite = x.detach().nan_to_num(posinf=0, neginf=0)
            self.ends_seen.setdefault(grid, []).extend(finite.aminmax())
        return grid(x)

    def run_node(self, node: Node) -> Any:
        try:
            value = super().run_node(node)
            return self.rounded(node, value) if node in self.writers else value
        except ValueError as error:
            raise ValueError(
                f"In the layer {self.plan.names[node]!r}: {error}\n"
                "If training led to this, prepare the model again and lower the learning rate."
            ) from None

    def fetch_args_kwargs_from_env(self, node: Node) -> tuple[Any, Any]:
        weights = {}
        if layer := self.layers.get(node):
            input_grid = self.grid_of[layer.inputs[0]].qparams if layer.inputs else None
            with torch.no_grad():  # Only their grids are wanted here.
                weights = quantize_weights(self.plan.graph_module, layer, input_grid).codes

        def operand(source: Node) -> Any:
            if source in weights:
                return fake_quantize(self.env[source], weights[source].qparams)
            if node in self.readers and source in self.grid_of and source not in self.writers:
                return self.rounded(source, self.env[source])
            return self.env[source]

        return map_arg(node.args, operand), map_arg(node.kwargs, operand)
