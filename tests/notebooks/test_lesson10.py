"""The claim of lesson 10's one cell that depends on what is installed."""

from tests.needs import need_module
from tests.notebooks.running import run, solved_text, text_of


def test_the_learner_s_function_equals_the_real_engine():
    need_module("onnx")
    need_module("onnxruntime")
    assert "\n0 of 32,000 differ from the real ONNX Runtime" in solved_text("10")


def test_without_the_engine_qlab_stands_in():
    text = text_of(run("10", before="import sys; sys.modules['onnx'] = None"))
    assert "\n0 of 32,000 differ from qlab's stand-in" in text
