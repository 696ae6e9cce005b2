"""The claims of lesson 10's cells that depend on the machine."""

import re

from tests.needs import need_module
from tests.notebooks.running import solved_text


def test_saturation_is_rare_and_large_and_seven_bits_cure_it():
    lines = re.findall(r"weights: (\d+) outputs change, the worst by (\d+)", solved_text("10"))
    (count, worst), cured = lines
    assert 0 < int(count) < 320  # Under one output in a hundred.
    assert int(worst) > 1
    assert cured == ("0", "0")


def test_the_learner_s_function_equals_the_real_engine():
    need_module("onnx")
    need_module("onnxruntime")
    assert "\n0 of 32,000 differ from the real ONNX Runtime" in solved_text("10")
