import re

from tests.needs import need_torch_quantized
from tests.notebooks.running import solved_text


def test_pytorch_has_no_plus_and_its_add_agrees_with_ours():
    need_torch_quantized()
    assert "a + b: Could not run 'aten::add" in solved_text("06")
    assert "quantized.add: 0 of 1,568,000 codes differ" in solved_text("06")


def test_a_bare_qfunctional_loses_the_sum():
    need_torch_quantized()
    assert "scale 1.0: 0.2 + 0.1 = 0\nscale 0.1: 0.2 + 0.1 = 0.3\n" in solved_text("06")


def test_the_observed_grid_beats_the_worst_case_which_beats_an_inputs():
    own, worst, observed = map(float, re.findall(r"SQNR +(\S+) dB", solved_text("06")))
    assert own < worst < observed
