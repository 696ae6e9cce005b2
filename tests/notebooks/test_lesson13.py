import re

from tests.kernels.layers import need_compiled
from tests.needs import need_module
from tests.notebooks.running import run, solved_text, text_of

BARE_MACHINE = """
import os, sys
os.environ["CXX"] = "no-such-compiler"
sys.modules["torchao"] = None
"""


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


def test_full_marks_need_neither_a_compiler_nor_torchao():
    outputs = run("13", before=BARE_MACHINE)
    text = text_of(outputs)
    assert "runs in Python" in text and "torchao is not installed" in text
    assert "Same outputs as with qlab.linear: True" in text
    assert "Lesson 13: 4 of 4 right." in text
    assert not [output for output in outputs if output.get("name") == "stderr"]
