import re

from tests.notebooks.running import solved_text


def test_fine_tuning_wins_back_most_of_what_three_bits_lose():
    text = solved_text("14")
    labels = ["Float", "before fine-tuning", "After fine-tuning", "In integers"]
    exact, before, after, lowered = (float(re.findall(rf"{x}: (\S+)%", text)[0]) for x in labels)
    assert before < exact / 2
    assert min(after, lowered) - before > (exact - before) / 2


def test_the_step_sizes_move_and_the_size_does_not():
    text = solved_text("14")
    assert any(old != new for old, new in re.findall(r"s = (\S+) became (\S+)", text))
    assert re.search(r"Stored in (\S+) bytes before, and \1 after", text)
