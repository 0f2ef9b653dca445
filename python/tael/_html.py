"""A model as a notebook shows it. It has no styles or scripts, so it takes the notebook's theme."""

from collections.abc import Iterable, Sequence
from html import escape

from tael._errors import InputError
from tael._feeder import Feeder
from tael._native import Graph, list_columns

_MOST_ROWS = 200
_MOST_CATEGORIES = 12
_MOST_ROWS_UNFOLDED = 12


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(tag: str, cells: Iterable[object]) -> str:
        start = f'<{tag} style="text-align: left">'
        return "<tr>" + "".join(f"{start}{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    if not rows:
        return ""
    lines = [line("th", header), *(line("td", row) for row in rows[:_MOST_ROWS])]
    if len(rows) > _MOST_ROWS:
        lines.append(line("td", [f"and {len(rows) - _MOST_ROWS} more"]))
    opening = "<details open>" if len(rows) <= _MOST_ROWS_UNFOLDED else "<details>"
    table = f"<table>{''.join(lines)}</table>"
    return f"{opening}<summary>{title} ({len(rows)})</summary>{table}</details>"


def _columns(graph: Graph, feeder: Feeder) -> list[tuple[str, str]]:
    try:
        fields = feeder.fields
    except InputError:  # It takes whole tensors.
        return []
    known = {name: names for columns in list_columns(graph) for name, _, names, *_ in columns}
    rows = []
    for name, kind in fields:
        names = [category for category in known.get(name, []) if category]
        rest = len(names) - _MOST_CATEGORIES
        listed = ", ".join(names[:_MOST_CATEGORIES]) + (f" and {rest} more" if rest > 0 else "")
        rows.append((name, listed or {"value": "number", "hashed text": "text"}.get(kind, kind)))
    return rows


def model_as_html(graph: Graph, feeder: Feeder, device: str) -> str:
    def tensors(listed: Iterable[tuple[str, str, tuple[int, ...]]]) -> list[tuple[str, str, str]]:
        return [
            (name, dtype, " x ".join("any" if extent < 0 else str(extent) for extent in shape))
            for name, dtype, shape in listed
        ]

    sections = [
        _section("Facts", ["Name", "Value"], [(name, text) for name, text, _ in graph.facts()]),
        _section("Columns", ["Name", "Takes"], _columns(graph, feeder)),
        _section("Inputs", ["Name", "Type", "Shape"], tensors(graph.inputs())),
        _section("Outputs", ["Name", "Type", "Shape"], tensors(graph.outputs())),
    ]
    title = f"<b>tael.Model</b>: {escape(graph.format)}, on {escape(device)}"
    return f"<div><p>{title}</p>{''.join(sections)}</div>"
