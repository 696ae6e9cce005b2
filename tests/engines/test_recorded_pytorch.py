"""qlab's model against recorded outputs, which need none of PyTorch's quantized kernels."""

import pytest

from qlab.engines import pytorch
from tests.engines.record_pytorch import load

CASES = load()["cases"]


def test_every_op_and_backend_is_recorded():
    assert {case["op"] for case in CASES} == set(pytorch.__all__) - {"sub"}
    assert len({case["options"].get("backend", "fbgemm") for case in CASES}) == 4


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_every_code_is_the_recorded_one(case):
    assert getattr(pytorch, case["op"])(*case["arguments"], **case["options"]) == case["expected"]
