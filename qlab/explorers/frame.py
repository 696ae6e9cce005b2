"""The frame that every explorer shares: controls, a picture and a caption.

While the kernel is busy, ipywidgets holds back a control's changes and then sends
only the newest. So a step that draws before it returns never builds up a queue.
"""

import base64
import copy
import threading
from abc import ABC, abstractmethod
from html import escape
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import ipywidgets as widgets
from matplotlib.figure import Figure

from qlab.display import cards, palette
from qlab.exercises.calling import describe
from qlab.explorers.canvas import Canvas
from qlab.explorers.controls import check_setting, position


class Explorer(ABC):
    """A live picture. A subclass draws it once in `_draw`, and updates it in `_move`."""

    _size: ClassVar[tuple[float, float]] = (9, 3.4)  # inches
    _redraw_on: ClassVar[tuple[str, ...]] = ()  # The controls that change the still parts.

    def __init__(self, controls: dict[str, widgets.Widget], settings: dict[str, Any]) -> None:
        self.caption = ""
        self._controls = controls
        self._drawn_for: list[Any] | None = None
        self._setting = False
        self._lock = threading.RLock()  # JupyterLab may run widgets beside a busy cell.
        self._image = widgets.Image(format="jpeg", layout={"max_width": "100%", "margin": "0"})
        self._caption = widgets.HTML()
        panel = widgets.Box(list(controls.values()), layout={"flex_flow": "row wrap"})
        self._widget = widgets.VBox(
            [panel, self._image, self._caption], layout={"max_width": "870px"}
        )
        self.set(**settings)
        for control in controls.values():
            control.observe(self._on_change, "value")

    @abstractmethod
    def _draw(self, figure: Figure) -> None:
        """Draw the still parts, and make the moving ones with `animated=True`."""

    @abstractmethod
    def _move(self) -> str:
        """Put the moving parts where the settings say, and return the caption."""

    @property
    def settings(self) -> SimpleNamespace:
        """Where each control stands."""
        return SimpleNamespace(**{name: position(each) for name, each in self._controls.items()})

    def set(self, **settings: Any) -> Self:
        """Move controls from code, as in `explorer.set(bits=4)`."""
        for name, value in settings.items():
            if name not in self._controls:
                raise ValueError(f"There is no control {name!r}. Use {list(self._controls)}.")
            check_setting(name, self._controls[name], value)
        with self._lock:
            self._setting = True
            try:
                for name, value in settings.items():
                    self._controls[name].value = value
            finally:
                self._setting = False
            self._refresh()
        return self

    def figure(self) -> Figure:
        """The picture as it stands, as a plain matplotlib figure: `.figure().savefig("a.pdf")`."""
        twin = copy.copy(self)  # It gets artists of its own, so the live ones stay as they are.
        canvas = Canvas(twin._draw, self._size)
        twin._move()
        return canvas.freeze()

    def _on_change(self, _: object) -> None:
        with self._lock:
            if not self._setting:
                self._refresh()

    def _refresh(self) -> None:
        try:
            stills = [self._controls[name].value for name in self._redraw_on]
            if stills != self._drawn_for:
                self._drawn_for = None
                self._canvas = Canvas(self._draw, self._size)
                self._drawn_for = stills
            self.caption = self._move()
            self._image.value = self._canvas.frame()
            self._image.layout.display = None
            style = "white-space: pre-wrap; line-height: 1.5; padding: 4px 0"
            self._caption.value = f'<div style="{style}">{escape(self.caption)}</div>'
        except Exception as error:  # Jupyter would hide it in a log that nobody opens.
            self.caption = f"This picture could not be drawn. {describe(error)}"
            self._image.layout.display = "none"
            self._caption.value = cards.note(self.caption, palette.CLIPPING)

    def __repr__(self) -> str:
        return self.caption

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """The live widget, and a still picture for where no kernel runs, such as GitHub."""
        bundle = {**self._widget._repr_mimebundle_(), "text/plain": self.caption}
        if self._image.layout.display != "none":
            bundle["image/png"] = base64.b64encode(self._canvas.png()).decode()
        return bundle
