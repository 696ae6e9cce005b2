"""qlab's plan, as annotations for torchao's `prepare_pt2e`."""

from collections import defaultdict
from typing import Any

import torch
from torch.fx import GraphModule, Node

from qlab.graph.plan import make_plan
from qlab.graph.vocabulary import WEIGHTED, argument


def torchao_quantizer(*, share_adds: bool = True) -> Any:
    """A torchao `Quantizer` for uint8 activations and per-channel int8 weights.

    In each sharing group, the first place gets a real `QuantizationSpec`, and every other
    a `SharedQuantizationSpec` that points straight at it. So there are no chains to follow.

    >>> from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    >>> x = torch.eye(2)
    >>> exported = torch.export.export(torch.nn.Linear(2, 2), (x,)).module()
    >>> prepared = prepare_pt2e(exported, torchao_quantizer())
    >>> _ = prepared(x)
    >>> "dequantize_per_channel" in convert_pt2e(prepared).code
    True
    """
    try:
        from torchao.quantization.pt2e.quantizer import Quantizer
    except ImportError as error:
        raise ImportError(f"This needs torchao ({error}). Run: pip install torchao") from error

    class SharingQuantizer(Quantizer):
        def annotate(self, model: GraphModule) -> GraphModule:
            annotate(model, share_adds)
            return model

        def validate(self, model: GraphModule) -> None:
            """Any graph will do: what qlab can't quantize gets no annotation."""

    return SharingQuantizer()


def annotate(graph_module: GraphModule, share_adds: bool) -> None:
    from torchao.quantization.pt2e import MinMaxObserver, PerChannelMinMaxObserver, quantizer

    plan = make_plan(graph_module, share_adds=share_adds)
    notes: dict[Node, Any] = defaultdict(lambda: quantizer.QuantizationAnnotation(_annotated=True))
    readers, writers = plan.readers, plan.writers
    for group in plan.groups:
        spec: Any = quantizer.QuantizationSpec(
            torch.uint8, MinMaxObserver, 0, 255, torch.per_tensor_affine
        )
        # A place is a node's output, or an edge from a tensor to an op that reads it.
        places: list[Any] = [node for node in group.nodes if node in writers]
        places += [(node, user) for node in group.nodes for user in node.users if user in readers]
        # torchao meets them in graph order, inputs first, and can only point back.
        places.sort(key=lambda place: (place, 1) if isinstance(place, Node) else (place[1], 0))
        for place in places:
            if isinstance(place, Node):
                notes[place].output_qspec = spec
            else:
                notes[place[1]].input_qspec_map[place[0]] = spec
            spec = quantizer.SharedQuantizationSpec(places[0])
    for layer in plan.layers:
        if slots := WEIGHTED.get(layer.op):
            spec = quantizer.QuantizationSpec(
                torch.int8,
                PerChannelMinMaxObserver,
                -127,
                127,
                torch.per_channel_symmetric,
                slots.axis,
            )
            notes[layer.node].input_qspec_map[argument(layer.node, slots.weight)] = spec
    for node, note in notes.items():
        node.meta["quantization_annotation"] = note
