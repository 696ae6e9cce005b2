"""`explore`: a grid on the histogram of your own tensor."""

from collections.abc import Mapping
from typing import Any

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

from qlab.core.blocks import positive_axis, spread
from qlab.core.choose import clip_range, qparams_for_range, value_range
from qlab.core.error import decibels, percent
from qlab.core.inputs import Values, as_floats
from qlab.core.inttype import IntType
from qlab.core.qparams import QParams
from qlab.display import palette
from qlab.explorers.controls import choice, number, slider
from qlab.explorers.frame import Explorer
from qlab.explorers.marks import (
    Area,
    Ruler,
    SplitHistogram,
    counted,
    legend_above,
    levels_of,
    log_height,
)
from qlab.explorers.named import named_tensors
from qlab.explorers.observed import OBSERVERS, observed_grids, observer_code
from qlab.explorers.sample import SIZE, sample_of

GROUP = 32
BITS = range(2, 9)
DECADES = 6  # How far below the signal's power the error bars begin.


def explore(
    x: Values | Mapping[str, Any] | nn.Module, *, axis: int = 0, **settings: Any
) -> "TensorExplorer":
    """A live picture of what quantizing does to a tensor, a state dict or a module's weights.

    Controls: tensor, bits, scheme, per, which, clip, observer. Channels lie along `axis`.
    Any observer but "min-max" picks one range for the whole tensor, whatever `per` and `clip` say.

    >>> explore([-1.0, 0.3, 2.5]).qparams
    QParams(scale=0.5, zero_point=-2, dtype='int3')
    """
    return TensorExplorer(named_tensors(x), axis, settings)


class TensorExplorer(Explorer):
    _redraw_on = ("tensor", "scheme", "per", "which", "observer")

    def __init__(self, tensors: dict[str, Tensor], axis: int, settings: dict[str, Any]) -> None:
        self._tensors, self._axis = tensors, axis
        controls = {
            "tensor": choice("tensor", list(tensors)),
            "bits": slider("bits", 3, BITS[0], BITS[-1]),
            "clip": slider("clip at", 1.0, 0.01, 1, 0.01),
            "scheme": choice("scheme", ["affine", "symmetric"]),
            "per": choice("one scale per", ["tensor", "channel", "group"]),
            "which": number("show number", 0, 0, 2**31),
            "observer": choice("observer", ["min-max", *OBSERVERS]),
        }
        super().__init__(controls, settings)

    @property
    def qparams(self) -> QParams:
        """The qparams that the controls stand for, for the whole tensor."""
        return self._grid(*self._ranges, **self._layout)

    @property
    def _per(self) -> str:
        return self.settings.per if self.settings.observer == "min-max" else "tensor"

    def _grid(self, lo: Tensor, hi: Tensor, **layout: Any) -> QParams:
        now = self.settings
        if now.observer in OBSERVERS:
            return self._observed[now.bits]
        lo, hi = clip_range(lo, hi, now.clip)
        dtype = IntType(now.bits, signed=True)
        return qparams_for_range(lo, hi, dtype, now.scheme == "symmetric", **layout)

    def _draw(self, figure: Figure) -> None:
        now = self.settings
        x = torch.atleast_1d(as_floats(self._tensors[now.tensor], now.tensor)).cpu()
        self._layout = self._layout_for(x)
        self._ranges = lo, hi = value_range(x, **self._layout)
        blocks = torch.arange(lo.numel(), dtype=torch.int32).reshape(lo.shape)
        block_of = spread(blocks, x.shape, **self._layout).expand(x.shape)[x.isfinite()]
        x = x[x.isfinite()]
        self._sample = sample_of(x)
        if now.observer in OBSERVERS:
            self._observed = observed_grids(now.observer, x, now.scheme == "symmetric", BITS)
        # The ranges that a step needs: each sampled value's own, and the one on show.
        self._which = min(now.which, lo.numel() - 1)
        own = 0 if self._per == "tensor" else block_of[self._sample.places]
        self._sample_ranges = lo.flatten()[own], hi.flatten()[own]
        self._shown_range = lo.flatten()[self._which], hi.flatten()[self._which]
        self._estimated = len(x) > SIZE
        self._controls["which"].disabled = self._per == "tensor"
        self._controls["per"].disabled = self._controls["clip"].disabled = now.observer in OBSERVERS

        left, right = figure.subplots(1, 2, width_ratios=[4, 1])
        self._draw_values(left, x, x[block_of == self._which])
        self._draw_error(right)

    def _layout_for(self, x: Tensor) -> dict[str, Any]:
        if self._per == "tensor":
            return {"axis": None, "block_size": None}
        if self._per == "channel":
            return {"axis": positive_axis(self._axis, x.shape), "block_size": None}
        return {"axis": min(1, x.ndim - 1), "block_size": GROUP}

    def _draw_values(self, axes: Axes, x: Tensor, shown: Tensor) -> None:
        per = self._per
        counts, edges = counted(x)
        self._counts = torch.histogram(shown.double(), torch.tensor(edges))[0].numpy()
        if per != "tensor":
            axes.stairs(log_height(counts), edges, fill=True, color=palette.FAINT, label="all")
        self._edges = edges
        if shown.numel() and shown.min() < shown.max():  # No bar sticks out past its values.
            self._edges = edges.clip(float(shown.min()), float(shown.max()))
        self._histogram, self._ruler = (
            SplitHistogram(axes, counts.max()),
            Ruler(axes, label="levels"),
        )
        reach = max(-edges[0], edges[-1])
        if self.settings.scheme == "symmetric":
            axes.set_xlim(-1.17 * reach, 1.05 * reach)
        else:
            lo, hi = min(edges[0], 0), max(edges[-1], 0)
            axes.set_xlim(lo - (hi - lo) / 12, hi + (hi - lo) / 12)
        axes.set(
            xlabel="value", title="Values" if per == "tensor" else f"{per} {self._which}".title()
        )
        legend_above(axes)

    def _draw_error(self, axes: Axes) -> None:
        self._bars = [Area(axes, **palette.ROUNDING_AREA), Area(axes, **palette.CLIPPING_AREA)]
        axes.set(title="Error / signal", xlim=(-0.5, 1.5), ylim=(-DECADES, 0))
        axes.set_xticks([0, 1], ["rounding", "clipping"])
        axes.set_yticks([-6, -4, -2, 0], ["0.0001%", "0.01%", "1%", "100%"])

    def _move(self) -> str:
        shown = self._grid(*self._shown_range)
        levels = levels_of(shown)
        self._histogram.show(self._counts, self._edges, levels)
        self._ruler.show(levels)
        per_tensor = self._per == "tensor"
        each = shown if per_tensor else self._grid(*self._sample_ranges, axis=0)
        rounding, clipping, clipped = self._sample.error(each)
        mse, power = rounding + clipping, self._sample.mean(self._sample.values.double() ** 2)
        for place, (bar, part) in enumerate(zip(self._bars, (rounding, clipping), strict=True)):
            height = min(max(-decibels(power, part) / 10, -DECADES), 0)
            bar.show_bars([height], [place - 0.35, place + 0.35], floor=-DECADES)
        return (
            f"{percent(clipped)} clipped; clipping is {clipping / (mse or 1):.0%} of the error; "
            f"SQNR {decibels(power, mse):.1f} dB"
            f"{' (estimated from a sample)' if self._estimated else ''}.\n{self._code(shown)}"
        )

    def _code(self, shown: QParams) -> str:
        """Code to copy. Each of its lines makes these qparams."""
        now = self.settings
        if now.observer in OBSERVERS:
            line = observer_code(now.observer, now.scheme == "symmetric", now.bits)
            return f"{line}\nqlab.{shown}"
        if now.per == "tensor":
            return f"qlab.{shown}"
        options = {"symmetric": now.scheme == "symmetric", **self._layout, "clip": now.clip}
        given = ", ".join(f"{name}={v}" for name, v in options.items() if v is not None)
        return f"qlab.choose_qparams(x, 'int{now.bits}', {given})"
