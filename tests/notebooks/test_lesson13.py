import re

import nbformat
import pytest
import torch
from torch.fx.subgraph_rewriter import replace_pattern

import qlab
import qlab.graph
import qlab.kernels
from tests.kernels.layers import need_compiled
from tests.needs import need_module
from tests.notebooks.running import lesson_file, solved_text


def test_a_16_bit_sum_sends_some_codes_far_away():
    need_compiled()
    assert "runs in C++" in solved_text("13")
    share, most = re.search(
        r"([\d.]+)% of the codes change, by up to (\d+)", solved_text("13")
    ).groups()
    assert float(share) > 1 and int(most) > 100


def test_torchao_truncates_by_half_a_step():
    need_module("torchao")
    text = solved_text("13")
    assert 45 <= int(re.search(r"(\d+)% of the codes differ", text)[1]) <= 55
    for name, bias in [("rounded", 0), ("truncated", 0.5)]:
        above, below = re.search(rf"{name}: (\S+) above zero, (\S+) below", text).groups()
        assert abs(float(above) + bias) < 0.05 and abs(float(below) - bias) < 0.05


class TwoReaders(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x), super().forward(x)


def converted(model, x):
    pt2e = need_module("torchao.quantization.pt2e.quantize_pt2e")
    exported = torch.export.export(model, (x,)).module()
    prepared = pt2e.prepare_pt2e(exported, qlab.graph.torchao_quantizer())
    prepared(x)
    return pt2e.convert_pt2e(prepared)


def matches_of_the_printed_recipe(graph):
    prose = "\n".join(cell.source for cell in nbformat.read(lesson_file("13"), 4).cells)
    recipe = {"torch": torch}
    exec(re.search(r"```python\n(.*?)```", prose, re.DOTALL)[1], recipe)
    return len(replace_pattern(graph, recipe["pattern"], recipe["replacement"]))


X = torch.linspace(-1, 2, 128).reshape(16, 8)


def test_the_printed_recipe_lowers_a_graph_from_torchao():
    graph = converted(qlab.data.load_network().hidden, x := qlab.data.load_activations("hidden"))
    lowered, _ = qlab.graph.lower(graph)
    assert matches_of_the_printed_recipe(graph) == 1
    assert graph(x).equal(lowered(x))


def test_a_relu_needs_its_own_pattern():
    graph = converted(torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.ReLU()), X)
    assert len(qlab.graph.lower(graph)[1].matched) == 1
    assert matches_of_the_printed_recipe(graph) == 0


@pytest.mark.parametrize(("shared", "matches"), [(False, 2), (True, 0)])
def test_replace_pattern_relies_on_torchaos_copies_of_a_dq(shared, matches):
    graph = converted(TwoReaders(8, 4), X)
    first, second = graph.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default)
    if shared:
        second.update_arg(0, first.args[0])
    assert len(qlab.graph.lower(graph)[1].matched) == 2
    assert matches_of_the_printed_recipe(graph) == matches
