"""HTML for a notebook's output. Text is escaped here, and takes the theme's own colour."""

from collections.abc import Iterable, Sequence
from html import escape

import torch

from qlab.core.qtensor import QTensor


def note(text: str, colour: str) -> str:
    """Lines of text beside a coloured bar."""
    style = f"border-left: 4px solid {colour}; padding: 4px 10px; white-space: pre-wrap"
    return f'<div class="tex2jax_ignore" style="{style}; line-height: 1.5">{escape(text)}</div>'


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    head = f"<thead>{line('th', header)}</thead>"
    return (
        f'<table class="tex2jax_ignore" style="margin-left: 0">{head}<tbody>{body}</tbody></table>'
    )


def qtensor_card(q: QTensor, most: int = 10) -> str:
    """The first few codes, each above its own scale, zero point and value."""
    qparams, count = q.qparams, min(most, q.codes.numel())
    places = [torch.unravel_index(torch.tensor(i), q.shape) for i in range(count)]
    s, z = (each.expand(q.shape) for each in qparams.broadcast_to(q.shape))
    more = ["…"] if q.codes.numel() > count else []
    rows: list[list[object]] = [
        ["code q", *(int(q.codes[at]) for at in places), *more],
        ["scale s", *(f"{s[at]:.3g}" for at in places), *more],
        ["zero point z", *(int(z[at]) for at in places), *more],
        ["s · (q − z)", *(f"{s[at] * (q.codes[at].long() - z[at]):.3g}" for at in places), *more],
    ]
    if qparams.axis is None:
        sharing = f"s = {qparams.scale:.3g}, z = {int(qparams.zero_point)}"
        del rows[1:3]
    elif qparams.block_size is None:
        sharing = f"per channel along axis {qparams.axis}"
    else:
        sharing = f"groups of {qparams.block_size} along axis {qparams.axis}"
    title = f"{qparams.dtype}, shape {tuple(q.shape)}, {sharing}, {q.nbytes:,} bytes packed"
    header = ["index", *(",".join(str(int(i)) for i in at) for at in places), *more]
    return f"<div><b>QTensor</b> {escape(title)}{table(header, rows)}</div>"
