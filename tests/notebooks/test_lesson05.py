import re

from tests.needs import need_module, need_torch_quantized
from tests.notebooks.running import solved_text


def test_pytorch_is_matched_at_8_bits_and_beaten_at_4():
    need_torch_quantized()
    need_module("torch.ao.quantization")
    rows = re.findall(r"(\d) bits, (\w+) +(s = .*), MSE (\S+)", solved_text("05"))
    grids = {(bits, name): grid for bits, name, grid, _ in rows}
    mse = {(bits, name): float(error) for bits, name, _, error in rows}
    assert grids["8", "PyTorch"] == grids["8", "greedy"]
    assert 1 < mse["8", "PyTorch"] / mse["8", "optimal"] < 1.05
    assert mse["4", "PyTorch"] > 2 * mse["4", "optimal"]
