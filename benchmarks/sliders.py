"""One step of a slider: beside redrawing the figure, on large tensors, and in a browser."""

import itertools
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import ipywidgets as widgets
import torch

import qlab
from benchmarks.measure import report, seconds
from qlab.explorers.canvas import Canvas
from qlab.explorers.frame import Explorer
from tests.browser.lab import CHROMIUM, jupyter, lesson_page

TIME_ONE_STEP = """(box, key) => new Promise(done => {
    const start = performance.now();
    box.querySelector("img").addEventListener("load", () => done(performance.now() - start));
    box.querySelector(".noUi-handle").dispatchEvent(new KeyboardEvent("keydown", {key}));
})"""


def sliders_of(explorer: Explorer) -> list[widgets.Widget]:
    kinds = widgets.IntSlider | widgets.FloatSlider
    return [each for each in explorer._controls.values() if isinstance(each, kinds)]


def stepper(explorer: Explorer) -> Callable[[], None]:
    """Moves the first slider by a step, back and forth."""
    slider = sliders_of(explorer)[0]
    step = slider.step if slider.value + slider.step <= slider.max else -slider.step
    positions = itertools.cycle([slider.value + step, slider.value])
    return lambda: setattr(slider, "value", next(positions))


def redrawer(explorer: Explorer) -> Callable[[], None]:
    """Builds the same figure afresh, renders it once, and encodes it as a step does."""

    def redraw() -> None:
        canvas = Canvas(explorer._draw, explorer._size)
        explorer._move()
        canvas.frame()

    return redraw


def browser_step() -> float:
    """Milliseconds from a key press in lesson 00 until the new picture has loaded."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        jupyter(Path(scratch)) as address,
        lesson_page(address) as page,
    ):
        box = page.locator(".widget-vbox").first
        box.locator("img").scroll_into_view_if_needed()
        times = []
        for key in ["ArrowRight", "ArrowLeft"] * 10:
            page.wait_for_timeout(300)
            times.append(box.evaluate(TIME_ONE_STEP, key))
        return statistics.median(times)


def main() -> None:
    makers = {name: getattr(qlab.explorers, name) for name in qlab.explorers.__all__}
    makers["explore"] = lambda: qlab.explore(qlab.data.load_network(), tensor="hidden.weight")
    for name, make in makers.items():
        if not sliders_of(explorer := make()):
            continue
        step, redraw = seconds(stepper(explorer), redrawer(make()), repeats=5)
        report(
            f"{name}: step {step * 1e3:.1f} ms / redraw {redraw * 1e3:.0f} ms",
            step / redraw,
            at_most=0.1,
        )
    x = torch.randn(10_000, 1000, generator=torch.Generator().manual_seed(0))
    for per in ("tensor", "channel", "group"):
        steps = [stepper(qlab.explore(values, per=per)) for values in (x, x[:100])]
        large, small = seconds(*steps, repeats=21)
        report(f"step on 10 million values / on 100,000, per {per}", large / small, at_most=2)
    if CHROMIUM:
        print(f"  a step in JupyterLab: {browser_step():.0f} ms")
    else:
        print("  a step in JupyterLab: not measured, since Chromium is not on PATH")
