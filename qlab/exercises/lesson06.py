"""Lesson 06: add two quantized tensors."""

import torch
from torch import Tensor

from qlab import ops
from qlab.exercises.kinds import ByHand, Exercise, Function, Mistake, Puzzle, mistakes


def uint8(codes: object) -> Tensor:
    return torch.tensor(codes, dtype=torch.uint8)


ADD_BY_HAND = ByHand(
    id="add-by-hand",
    name="hand_sum_code",
    reference=7,
    working="""The codes stand for 0.1 * (23 - 10) = 1.3 and 0.2 * (8 - 4) = 0.8.
        Their sum 2.1 is 4.2 output steps, which rounds to 4, and 4 + 3 = 7.""",
    mistakes=[
        Mistake("raw codes summed", 31, "That is 23 + 8, but the two codes count different steps."),
        Mistake("each operand rounded first", 8, "Add 2.6 and 1.6 steps first, and round once."),
        Mistake("z counted twice", 10, "Add the output's zero point once, not once an input."),
        Mistake("z forgotten", 4, "That counts steps from zero. Add the output's zero point."),
        Mistake("zero points left in", 11, "Subtract each input's zero point before you scale."),
        Mistake("the real sum", 2.1, "That is the real sum. Now find its code on the output grid."),
    ],
    hints=[
        "Dequantize both codes, add the real values, and quantize the sum.",
        "The first code stands for 0.1 * (23 - 10) = 1.3.",
    ],
)


def my_add(
    qa: torch.Tensor, sa: float, za: int, qb: torch.Tensor, sb: float, zb: int, so: float, zo: int
) -> torch.Tensor:
    total = sa * (qa.to(torch.int32) - za) + sb * (qb.to(torch.int32) - zb)
    return torch.clamp(torch.round(total / so) + zo, 0, 255).to(torch.uint8)


def raw_codes_summed(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """You add the raw codes, which count steps of different sizes from different zeros.
    Turn each into a real value first."""
    return (qa.long() + qb).clamp(0, 255)


def each_operand_rounded_first(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """You round each input to the output grid and then add, so two rounding errors pile up.
    TVM's add is built that way. Here, add first and round once."""
    steps = (sa * (qa.long() - za) / so).round() + (sb * (qb.long() - zb) / so).round()
    return (steps + zo).clamp(0, 255)


def z_counted_twice(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """You quantize each input for the output and add the codes, so zo is counted twice.
    Add the real values, and quantize once."""
    return each_operand_rounded_first(qa, sa, za, qb, sb, zb, so, 2 * zo)


def eight_bit_overflow(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """q − z is worked out in uint8, where a code below its zero point wraps around.
    Widen the codes before you subtract."""
    return (((sa * (qa - za) + sb * (qb - zb)) / so).round() + zo).clamp(0, 255)


def no_clamp(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """A sum can leave the output grid. Clamp to 0..255 at the end."""
    return ((sa * (qa.long() - za) + sb * (qb.long() - zb)) / so).round() + zo


def casting_for_clamping(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """A sum that leaves the output grid wraps around in your cast to uint8. Clamp it first."""
    return no_clamp(qa, sa, za, qb, sb, zb, so, zo).long() % 256


def first_inputs_qparams(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """Your result lies on the first input's grid. The output has its own, so and zo."""
    return my_add(qa, sa, za, qb, sb, zb, sa, za)


def z_forgotten(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """You leave out the output's zero point. A sum of 0.0 must get the code zo."""
    return my_add(qa, sa, za, qb, sb, zb, so, 0)


def z_added_before_rounding(
    qa: Tensor, sa: float, za: int, qb: Tensor, sb: float, zb: int, so: float, zo: int
) -> Tensor:
    """You add zo and then round, which sends ties the other way when zo is odd. Round first."""
    return ((sa * (qa.long() - za) + sb * (qb.long() - zb)) / so + zo).round().clamp(0, 255)


ADD = Function(
    id="add",
    name="my_add",
    reference=my_add,
    off_limits=[ops.add],
    probes=[
        {
            "qa": uint8(qa),
            "sa": sa,
            "za": za,
            "qb": uint8(qb),
            "sb": sb,
            "zb": zb,
            "so": so,
            "zo": zo,
        }
        for qa, sa, za, qb, sb, zb, so, zo in [
            ([20], 0.1, 10, [22], 0.5, 20, 0.25, 5),
            ([14], 0.1, 10, [6], 0.2, 4, 1.0, 3),
            ([2], 0.1, 10, [30], 0.2, 4, 0.5, 3),
            ([250], 0.1, 10, [200], 0.2, 4, 0.1, 3),
            ([0], 0.1, 100, [0], 0.2, 50, 0.5, 3),
            # Ties of both signs, with scales that are exact in binary.
            ([11, 9, 15], 0.25, 10, [6, 2, 6], 0.125, 4, 1.0, 7),
            ([[0, 99], [160, 255]], 0.03, 128, [[7, 200], [31, 90]], 0.05, 64, 0.07, 101),
        ]
    ],
    mistakes=mistakes(
        raw_codes_summed,
        each_operand_rounded_first,
        z_counted_twice,
        eight_bit_overflow,
        no_clamp,
        casting_for_clamping,
        first_inputs_qparams,
        z_forgotten,
        z_added_before_rounding,
    ),
    hints=[
        "It is lesson 01's dequantize twice, a plus sign, and lesson 01's quantize once.",
        "Widen with qa.to(torch.int32) before you subtract za. Round once, add zo, clamp last.",
    ],
)


def rounds_apart(codes: list[float]) -> tuple[bool, str]:
    if not all(q % 1 == 0 and 0 <= q <= 255 for q in codes):
        return False, "Both must be codes of uint8: whole numbers from 0 to 255."
    a, b = (q / 8 for q in codes)
    once, twice = round(a + b), round(a) + round(b)
    story = f"{a:g} + {b:g} = {a + b:g} has the code {once}, and hasty_add gives {twice}."
    return once != twice, story


HASTY_ADD = Puzzle(
    id="hasty-add",
    name="twice_rounded_codes",
    reference=[3, 3],
    form="a list of two codes",
    shape=(2,),
    attempt=rounds_apart,
    working="Each rounding can lose up to half a step, and here both err the same way.",
    hints=[
        "Eight input steps make one output step. Which codes does the first rounding turn into 0?",
        "Take two values that are each under half a step, and together over it.",
    ],
)


def my_shared_add(qa: torch.Tensor, qb: torch.Tensor, z: int) -> torch.Tensor:
    total = qa.to(torch.int32) + qb.to(torch.int32) - z
    return torch.clamp(total, 0, 255).to(torch.uint8)


def z_left_in_twice(qa: Tensor, qb: Tensor, z: int) -> Tensor:
    """You sum the raw codes. Each holds z, so z is counted twice, and the result needs it once."""
    return (qa.long() + qb).clamp(0, 255)


def raw_codes_in_uint8(qa: Tensor, qb: Tensor, z: int) -> Tensor:
    """You sum the raw codes, so z is counted twice. The sum also wraps around in uint8."""
    return qa + qb


def z_taken_off_twice(qa: Tensor, qb: Tensor, z: int) -> Tensor:
    """You take z off both codes, which leaves steps from zero. A code has z in it once."""
    return (qa.long() + qb - 2 * z).clamp(0, 255)


def wrapping_in_uint8(qa: Tensor, qb: Tensor, z: int) -> Tensor:
    """Your sum overflows eight bits and wraps around. Widen before you add, and clamp before
    you cast back."""
    return qa + qb - z


def widening_too_late(qa: Tensor, qb: Tensor, z: int) -> Tensor:
    """qa + qb has already overflowed eight bits when you widen it. Widen each code first."""
    return ((qa + qb).long() - z).clamp(0, 255)


def wide_but_not_clamped(qa: Tensor, qb: Tensor, z: int) -> Tensor:
    """A sum can leave the grid that its inputs lie on. Clamp to 0..255."""
    return qa.long() + qb - z


SHARED_ADD = Function(
    id="shared-add",
    name="my_shared_add",
    reference=my_shared_add,
    off_limits=[ops.add],
    probes=[
        {"qa": uint8(qa), "qb": uint8(qb), "z": z}
        for qa, qb, z in [
            ([12], [11], 10),
            ([140], [130], 128),
            ([200], [200], 10),
            ([3], [4], 10),
            ([[0, 77, 128], [255, 255, 1]], [[0, 77, 60], [0, 255, 76]], 77),
        ]
    ],
    mistakes=mistakes(
        z_left_in_twice,
        raw_codes_in_uint8,
        z_taken_off_twice,
        wrapping_in_uint8,
        widening_too_late,
        wide_but_not_clamped,
    ),
    hints=[
        "Test your formula on 0.0 + 0.0: both codes are z, and the result must be z too.",
        "140 + 130 does not fit in uint8. Convert to torch.int32, add, subtract z, and clamp.",
    ],
)

SUM_GRID_BY_HAND = ByHand(
    id="sum-grid-by-hand",
    name="hand_sum_qparams",
    reference=(0.75, 3),
    working="""The sums run from -1 - 1.25 = -2.25 to 2.5 + 0.5 = 3.
        So s = 5.25 / 7 = 0.75, and z = 2.25 / 0.75 = 3.""",
    mistakes=[
        Mistake("first input's qparams", (0.5, 2), "That is a's own grid, and sums go past it."),
        Mistake("union", (3.75 / 7, 2), "That holds a and holds b, but not a + b. Add the ends."),
        Mistake("zero points added", (0.75, 7), "s is right. Now count the steps from lo to 0."),
        Mistake("levels for steps", (5.25 / 8, 3), "Eight levels have seven steps between them."),
        Mistake("z negative", (0.75, -3), "s is right. But z is a code, so it lies from 0 to 7."),
    ],
    hints=[
        "The lowest sum is the two lowest levels added, and the highest the two highest.",
        "Then follow lesson 02: s = (hi - lo) / 7, and z = -round(lo / s).",
    ],
)

EXERCISES: list[Exercise] = [ADD_BY_HAND, ADD, HASTY_ADD, SHARED_ADD, SUM_GRID_BY_HAND]
