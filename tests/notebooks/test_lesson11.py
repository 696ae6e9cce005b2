import re

import nbformat
import pytest
import torch

from tests.needs import need_module
from tests.notebooks.running import lesson_file, solved_text


def roundings(text, title):
    """What is quantized, and onto which grid, in the lines under a title."""
    lines = re.search(rf"{title}\n((?:  .*\n+)+)", text)[1]
    return re.findall(r" +(.*?) +(s = .*)", lines)


def shared_grid():
    return re.search(r"\{conv1, conv2\} +(s = .*?):", solved_text("11"))[1]


def test_annotating_only_the_add_rounds_twice_in_real_torchao():
    need_module("torchao")
    names, grids = zip(*roundings(solved_text("11"), "At the add:"), strict=True)
    assert names == ("conv2d", "and again", "conv2d_1", "and again")
    assert grids[1] == grids[3] == shared_grid() and len(set(grids)) == 3


def test_annotating_the_convolutions_rounds_once_onto_our_grid():
    need_module("torchao")
    wanted = [("conv2d", shared_grid()), ("conv2d_1", shared_grid())]
    assert roundings(solved_text("11"), "From the start:") == wanted
    ours = roundings(solved_text("11"), "qlab's groups:")
    assert ours[1:3] == wanted and len(ours) == 4


@pytest.mark.parametrize(("own_type", "count"), [(torch.uint8, 2), (torch.int8, 4)])
def test_implicit_sharing_rescues_the_late_way_only_for_like_specs(own_type, count, capsys):
    need_module("torchao")
    wanted = ("import logging", "class TwoConvs", "torch.manual_seed", "logging.disable", "def ")
    lesson = {}
    for cell in nbformat.read(lesson_file("11"), 4).cells:
        if cell.cell_type == "code" and cell.source.startswith(wanted):
            with torch.random.fork_rng(devices=[]):
                source = cell.source.partition("\nif ao:")[0]
                exec(source.replace(", allow_implicit_sharing=False", ""), lesson)

    def late(a, b, add, spec):
        ends = torch.iinfo(own_type)
        own = type(spec)(own_type, lesson["MinMaxObserver"], ends.min, ends.max, spec.qscheme)
        return lesson["at_the_add"](a, b, add, spec) | {a: ({}, own), b: ({}, own)}

    lesson["show_roundings"]("Late:", lesson["quantizer_for"](late))
    assert len(roundings(capsys.readouterr().out, "Late:")) == count


def test_sharing_at_the_add_costs_accuracy_at_four_bits_but_not_at_eight():
    shared8, apart8, shared4, apart4 = map(int, re.findall(r": (\d+)% right", solved_text("11")))
    assert abs(shared8 - apart8) <= 1 and shared4 < apart4 - 10
