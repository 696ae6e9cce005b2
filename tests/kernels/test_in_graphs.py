"""The operator in place of dequantize → linear → quantize, in qlab's graphs and in torchao's."""

import pytest
import torch
from torch.fx.subgraph_rewriter import replace_pattern

import qlab
import qlab.graph
import qlab.kernels
from tests.needs import need_module

DECOMPOSED = torch.ops.quantized_decomposed


def pattern(x, s_x, z_x, w, s_w, z_w, bias, s_o, z_o):
    x = DECOMPOSED.dequantize_per_tensor.default(x, s_x, z_x, 0, 255, torch.uint8)
    w = DECOMPOSED.dequantize_per_channel.default(w, s_w, z_w, 0, -127, 127, torch.int8)
    y = torch.ops.aten.linear.default(x, w, bias)
    return DECOMPOSED.quantize_per_tensor.default(y, s_o, z_o, 0, 255, torch.uint8)


def replacement(x, s_x, z_x, w, s_w, z_w, bias, s_o, z_o):
    return torch.ops.qlab.linear(x, s_x, z_x, w, s_w, z_w, bias, s_o, z_o, 0, 255, torch.uint8)


@pytest.fixture
def converted():
    pt2e = need_module("torchao.quantization.pt2e.quantize_pt2e")
    layer, x = qlab.data.load_network().hidden, qlab.data.load_activations("hidden")
    exported = torch.export.export(layer, (x,)).module()
    prepared = pt2e.prepare_pt2e(exported, qlab.graph.torchao_quantizer())
    prepared(x)
    return pt2e.convert_pt2e(prepared), x


def test_the_bundled_network_gives_the_same_outputs():
    images = qlab.data.load_images("calibration")[0][:50]
    model = qlab.quantize_model(qlab.data.load_network(), images, progress=False)
    lowered = model.lower(replacements={"linear": qlab.kernels.linear})
    assert [n.target for n in lowered.graph_module.graph.nodes].count(qlab.kernels.linear) == 2
    assert lowered(images).equal(model.lower()(images))


def test_both_rewriters_carry_torchaos_scalars_to_the_operator(converted):
    graph, x = converted
    simulated = graph(x)
    step = list(graph.graph.nodes)[-2].args[1]
    lowered, _ = qlab.graph.lower(graph, replacements={"linear": qlab.kernels.linear})
    assert len(replace_pattern(graph, pattern, replacement)) == 1
    assert graph(x).equal(lowered(x))
    assert ((graph(x) - simulated) / step).round().abs().max() <= 1
