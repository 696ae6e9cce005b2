"""Every lesson runs to its end with nothing optional, and says what it leaves out."""

import pytest

from qlab.exercises.course import LESSONS
from tests.notebooks.running import run, text_of

BARE = """
import os, sys, torch

os.environ["CXX"] = "no-such-compiler"
for extra in ("ai_edge_litert", "onnx", "onnxruntime", "onnxscript", "torchao", "transformers"):
    sys.modules[extra] = None

# A PyTorch that has finished removing its own quantization.
for name in ("ao", "quantization", "qint8", "quint8", "qint32"):
    vars(torch).pop(name, None)
torch.__all__[:] = filter(vars(torch).__contains__, torch.__all__)
for module in list(sys.modules):
    if module.startswith(("torch.ao", "torch.quantization")):
        sys.modules[module] = None
"""

SAYS = {
    "02": ["no quantized tensors"],
    "04": ["no longer has observers"],
    "05": ["no longer has observers"],
    "06": ["no quantized tensors"],
    "07": ["no quantized tensors"],
    "08": ["no quantized tensors"],
    "09": ["no quantized kernels"],
    "10": ["\n0 of 32,000 differ from qlab's stand-in"],
    "11": ["torchao is missing"],
    "12": ["%pip install onnx"],
    "13": ["runs in Python", "Same outputs as with qlab.linear: True", "%pip install torchao"],
    "15": ["This section is skipped", "pip install transformers"],
}


@pytest.mark.parametrize("lesson", LESSONS)
def test_it_says_what_is_missing_and_goes_on(lesson):
    outputs = run(lesson, before=BARE)
    text, count = text_of(outputs), len(LESSONS[lesson])
    assert f"Lesson {lesson}: {count} of {count} right." in text
    assert [phrase for phrase in SAYS.get(lesson, []) if phrase not in text] == []
    assert "could not be drawn" not in text
    assert not [output for output in outputs if output.get("name") == "stderr"]
