"""Records as Markdown, for the terminal and for the docs."""

from collections.abc import Callable, Sequence

from bench.records import Comparison, Failure, Figure, Record, Section, fastest
from bench.workloads.catalog import SPECIALIST_TARGET, ZOO

REFERENCE_PEER = "ONNX Runtime"


def number(value: float) -> str:
    """Three significant digits, or all before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def _against(lead: float, target: float | None) -> str:
    return f"{number(lead)}x" + (" (short)" if target is not None and lead < target else "")


def _fastest_peer(peers: dict[str, tuple[float, float]]) -> str:
    if not peers:
        return ""
    name, p50 = fastest(peers)
    return f"{name} {number(p50)} / {number(peers[name][1])}"


def _over_onnxruntime(row: Comparison) -> str:
    if row.workload not in ZOO or REFERENCE_PEER not in row.peers:
        return ""
    return f"{number(row.peers[REFERENCE_PEER][0] / row.p50)}x"


def _specialist(row: Comparison) -> str:
    if not row.specialists:
        return ""
    name, p50 = fastest(row.specialists)
    return f"{_against(p50 / row.p50, SPECIALIST_TARGET)} {name}"


def _with_avx2(row: Comparison) -> str:
    if not row.avx2_p50 or not row.avx2_peers:
        return ""
    name, p50 = fastest(row.avx2_peers)
    return f"{_against(p50 / row.avx2_p50, 1)} {name}"


def _figure(row: Figure) -> str:
    low = row.at_least is not None and row.value < row.at_least
    high = row.at_most is not None and row.value > row.at_most
    return f"{number(row.value)}{row.unit}" + (" (short)" if low or high else "")


def _bounds(row: Figure) -> str:
    bounds = {"at least": row.at_least, "at most": row.at_most}
    return ", ".join(f"{word} {n:g}{row.unit}" for word, n in bounds.items() if n is not None)


COMPARISON_COLUMNS: dict[str, Callable[[Comparison], str]] = {
    "Model": lambda row: f"`{row.workload}`",
    "Batch": lambda row: str(row.batch),
    "Tael p50 / p99, µs": lambda row: f"{number(row.p50)} / {number(row.p99)}",
    "Fastest peer, µs": lambda row: _fastest_peer(row.peers),
    "Lead": lambda row: _against(row.lead, row.target) if row.peers else "",
    "Target": lambda row: f"{row.target:g}x" if row.target not in (None, 1) else "",
    "Lead over ONNX Runtime": _over_onnxruntime,
    "Lead over specialists": _specialist,
    "Lead with AVX2 only": _with_avx2,
    "Time over floor": lambda row: f"{number(row.p50 / row.floor)}x" if row.floor else "",
    "Note": lambda row: "busy machine" if row.disturbed else row.note or "",
}
FAILURE_COLUMNS: dict[str, Callable[[Failure], str]] = {
    "Model": lambda row: f"`{row.workload}`",
    "Batch": lambda row: str(row.batch),
    "Why it has no time": lambda row: row.reason.replace("|", "/"),
    "Note": lambda row: row.note or "",
}
FIGURE_COLUMNS: dict[str, Callable[[Figure], str]] = {
    "Model": lambda row: f"`{row.workload}`",
    "Measure": lambda row: row.measure,
    "Result": _figure,
    "Target": _bounds,
    "From": lambda row: row.detail,
    "Note": lambda row: row.note or "",
}


def cells_of(record: Record) -> dict[str, str]:
    if isinstance(record, Comparison):
        return {title: cell(record) for title, cell in COMPARISON_COLUMNS.items()}
    if isinstance(record, Failure):
        return {title: cell(record) for title, cell in FAILURE_COLUMNS.items()}
    return {title: cell(record) for title, cell in FIGURE_COLUMNS.items()}


def table(rows: Sequence[dict[str, str]]) -> str:
    """Takes each row's cells by their titles, and leaves out the columns that no row fills."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    widths = [max(len(title), *(len(row[title]) for row in rows)) for title in titles]
    lines = [titles, ["-" * width for width in widths], *([r[t] for t in titles] for r in rows)]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _not_run(comparisons: Sequence[Comparison]) -> str:
    models: dict[tuple[str, str], dict[str, None]] = {}
    for row in comparisons:
        for peer_and_reason in row.not_run.items():
            models.setdefault(peer_and_reason, {})[f"`{row.workload}`"] = None
    notes = [f"{peer} on {', '.join(on)} ({why})" for (peer, why), on in models.items()]
    return f"Not run: {'; '.join(notes)}." if notes else ""


def render(section: Section) -> str:
    comparisons = [row for row in section.records if isinstance(row, Comparison)]
    kinds = (Comparison, Failure, Figure)
    groups = [[cells_of(row) for row in section.records if isinstance(row, k)] for k in kinds]
    parts = [table(rows) for rows in groups if rows]
    parts += [_not_run(comparisons), f"Measured on {section.machine}."]
    return "\n\n".join(part for part in parts if part)
