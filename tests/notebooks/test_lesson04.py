import re

from tests.needs import need_module
from tests.notebooks.running import solved_text


def test_pytorchs_min_max_observer_is_misled_alike():
    need_module("torch.ao.quantization")
    ours, theirs = re.findall(r"(?:qlab|PyTorch): +s = (\S+)", solved_text("04"))
    assert ours == theirs


def test_the_tables_show_what_the_text_says():
    rows = re.findall(r"^\d bits((?: +[\d.]+ dB){5})", solved_text("04"), re.MULTILINE)
    three, four, eight, spoiled_three, _, spoiled_eight = (
        [float(score) for score in row.split()[::2]] for row in rows
    )
    assert all(row[-1] == max(row) for row in (three, four, eight))
    assert three[-1] - three[0] > 3 and eight[-1] - eight[0] < 1 and eight[2] == min(eight)
    assert round(eight[0] - spoiled_eight[0]) == 20
    assert three[-1] - spoiled_three[-1] < 1 and eight[-1] - spoiled_eight[-1] > 15
