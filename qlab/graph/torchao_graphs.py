"""Read a graph from torchao's `convert_pt2e`.

There, codes are bare tensors, and each quantize and dequantize repeats its qparams as
scalar arguments. Here those become QParams, and the nodes become qlab's own.
"""

from collections.abc import Callable

from torch.fx import Node

from qlab.core.inttype import IntType, as_int_type
from qlab.core.qparams import QParams
from qlab.core.qtensor import QTensor
from qlab.core.quantize import quantize
from qlab.graph.conversion import dequantize
from qlab.graph.draft import Draft
from qlab.graph.vocabulary import arguments_of, is_stored, op_of


def adopt(draft: Draft) -> None:
    for node in list(draft.graph.nodes):
        if not op_of(node).startswith(("quantize_per", "dequantize_per")):
            continue
        source, qparams = node.all_input_nodes[0], qparams_of(draft, node)
        if qparams is None:
            continue
        if op_of(node).startswith("quantize"):
            if all(undoes(draft, user, qparams) for user in node.users):
                grid = draft.store(f"{node.name}_grid", qparams, before=node)
                become(node, quantize, source, grid)
        elif is_stored(source):
            codes = QTensor(draft.value(source), qparams)
            become(node, dequantize, draft.store(f"{source.name}_q", codes, before=node))
        elif source.target is quantize:
            become(node, dequantize, source)


def undoes(draft: Draft, node: Node, qparams: QParams) -> bool:
    return op_of(node).startswith("dequantize_per") and qparams_of(draft, node) == qparams


def become(node: Node, function: Callable[..., object], *args: Node) -> None:
    node.target, node.args, node.kwargs = function, args, {}


def qparams_of(draft: Draft, node: Node) -> QParams | None:
    """None if they are only known at run time, as in dynamic quantization."""
    is_plain = op_of(node).endswith(("per_tensor", "per_channel"))
    if not is_plain or not all(map(is_stored, node.all_input_nodes[1:])):
        return None
    given = {
        name.removesuffix("s"): draft.value(value) if isinstance(value, Node) else value
        for name, value in arguments_of(node).items()
    }
    whole = as_int_type(given["dtype"])
    dtype = IntType(whole.bits, whole.signed, qmin=given["quant_min"], qmax=given["quant_max"])
    zero_point = 0 if given["zero_point"] is None else given["zero_point"]
    return QParams(given["scale"], zero_point, dtype, axis=arguments_of(node).get("axis"))
