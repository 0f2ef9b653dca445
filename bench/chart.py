"""A bar for each comparison: Tael's lead on a logarithmic axis, with a tick at its target."""

import math
from collections.abc import Sequence

from bench.records import Comparison
from bench.tables import number

WIDTH, LEFT, RIGHT, TOP, LINE = 720, 130, 60, 48, 20
MET, SHORT, INK, GRID = "#2b7a78", "#c9772b", "#222", "#ddd"


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{INK}">{words}</text>'


def _upright(x: float, top: int, bottom: int, colour: str) -> str:
    return f'<path d="M{x:.0f} {top}V{bottom}" stroke="{colour}" stroke-width="1.5"/>'


def draw(rows: Sequence[Comparison]) -> str:
    least = min(1, *(row.lead for row in rows))
    most = max(2, *(max(row.lead, row.target or 0) for row in rows))
    bottom = TOP + LINE * len(rows)

    def place(lead: float) -> float:
        return LEFT + 50 + (WIDTH - LEFT - RIGHT - 50) * math.log(lead / least, most / least)

    title = "Times as fast as the fastest peer, on one CPU thread. A tick marks each target."
    parts = [f'<rect width="{WIDTH}" height="{bottom + 30}" fill="#fff"/>', _text(16, 26, title)]
    for mark in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200):
        if least <= mark <= most:
            parts.append(_upright(place(mark), TOP - 4, bottom, GRID))
            parts.append(_text(place(mark), bottom + 16, f"{mark:g}x", "middle"))
    for index, row in enumerate(rows):
        y = TOP + LINE * index
        start, end = sorted((place(1), place(row.lead)))
        colour = MET if row.lead >= (row.target or 0) else SHORT
        parts.append(_text(LEFT, y + 11, f"{row.workload}, batch {row.batch}", "end"))
        parts.append(
            f'<rect x="{start:.0f}" y="{y}" width="{end - start:.0f}" height="14" fill="{colour}"/>'
        )
        if row.target:
            parts.append(_upright(place(row.target), y - 2, y + 16, INK))
            end = max(end, place(row.target))
        parts.append(_text(end + 6, y + 11, f"{number(row.lead)}x"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12">\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
