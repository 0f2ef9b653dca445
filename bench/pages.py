"""Fills the tables of the README and the docs from the recorded results.

A page has `<!-- bench: NAME -->` and `<!-- end -->` around each. NAME is a suite's, for its whole
table, or one of the summaries that `pages` lists.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from bench import chart
from bench.records import EARLIER_PEERS, Comparison, Failure, Section
from bench.sizing import sizing
from bench.tables import REFERENCE_PEER, number, render, table
from bench.workloads.catalog import GPU_ZOO, PADDED_TEXT, STANDARD, VARIANTS, WORKLOADS, ZOO

ROOT = Path(__file__).resolve().parents[1]
PAGES = (
    "README.md",
    "docs/performance.md",
    "docs/reference/benchmarks.md",
    "docs/guides/operations.md",
)
CHART = "docs/performance.svg"
BLOCK = re.compile(r"(<!-- bench: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
NOT_MEASURED = "Not measured."

Rows = Sequence[Comparison]
Lead = Callable[[Comparison], float]
Average = Callable[[list[float]], float]


def _compared(section: Section | None) -> list[Comparison]:
    records = section.records if section else []
    return [row for row in records if isinstance(row, Comparison) and row.peers]


def _zoo_rows(section: Section | None) -> list[Comparison]:
    """At the batch sizes that the catalog lists, so that each file counts once in a mean."""
    zoo = ZOO | GPU_ZOO
    rows = [row for row in _compared(section) if row.workload in zoo]
    return [row for row in rows if row.batch in zoo[row.workload].targets]


def _of_kind(rows: Rows, kind: str) -> list[Comparison]:
    return [row for row in rows if WORKLOADS[row.workload].kind == kind]


def _unpadded(rows: Rows) -> list[Comparison]:
    return [row for row in rows if WORKLOADS[row.workload].kind != PADDED_TEXT]


def _over_reference(row: Comparison) -> float:
    return row.peers[REFERENCE_PEER][0] / row.p50


def _means(rows: Rows, lead: Lead, average: Average = geometric_mean) -> list[str]:
    """At one row, and at each model's largest batch."""
    largest = [row for row in rows if row.batch == max(WORKLOADS[row.workload].targets)]
    groups = ([row for row in rows if row.batch == 1], largest)
    return [f"{number(average([lead(row) for row in each]))}x" if each else "" for each in groups]


def _count(rows: Rows | Sequence[Failure]) -> int:
    return len({row.workload for row in rows})


def means_by_kind(section: Section | None) -> str:
    """Empty for a suite that is not a zoo's."""
    rows = _zoo_rows(section)
    kinds = dict.fromkeys(WORKLOADS[row.workload].kind for row in rows)
    groups = {kind: _of_kind(rows, kind) for kind in kinds} | {"All but padded": _unpadded(rows)}
    lines = []
    for kind, own in groups.items():
        with_reference = [row for row in own if REFERENCE_PEER in row.peers]
        over_reference = " / ".join(_means(with_reference, _over_reference))
        lines.append(
            {
                "Kind": kind,
                "Files": str(_count(own)),
                "Mean lead, one row / batch": " / ".join(_means(own, lambda row: row.lead)),
                f"Over {REFERENCE_PEER}": over_reference if with_reference else "",
                "Rows behind": f"{sum(row.lead < 1 for row in own)} of {len(own)}",
            }
        )
    return table(lines) if rows else ""


def _line(
    models: str, peer: str, rows: Rows, lead: Lead, average: Average = geometric_mean
) -> Iterator[dict[str, str]]:
    if rows:
        one, many = _means(rows, lead, average)
        yield {"Models": models, "Peer": peer, "One row": one, "A batch": many}


def _headline_lines(results: dict[str, Section]) -> Iterator[dict[str, str]]:
    def best(row: Comparison) -> float:
        return row.lead_over_all

    both = "the faster of ONNX Runtime and OpenVINO"
    zoo = _zoo_rows(results.get("zoo"))
    plain = _unpadded(zoo)
    real = f"{_count(plain)} files of real networks, one CPU thread"
    yield from _line(real, REFERENCE_PEER, plain, _over_reference)
    yield from _line("The same files", both, plain, best)
    # A few files on which a peer is very slow can lift a mean, but not this.
    yield from _line("The median of those files", both, plain, best, median)
    yield from _line("Of those, text with no padding", both, _of_kind(zoo, "Text"), best)
    yield from _line("Padded text, one CPU thread", both, _of_kind(zoo, PADDED_TEXT), best)
    if gpu := _unpadded(_zoo_rows(results.get("gpu-zoo"))):
        card = results["gpu-zoo"].machine.split(" (")[0]
        real = f"{_count(gpu)} real networks with no padding, FP16, {card}"
        yield from _line(real, "PyTorch at its best: compiled, in a CUDA graph", gpu, best)
    for name, library in (("xgb", "XGBoost"), ("lgb", "LightGBM")):
        rows = [row for row in _compared(results.get("cpu")) if row.workload == name]
        peers = {
            peer.removesuffix(" unblocked"): 0 for r in rows for peer in r.specialists | r.peers
        }
        forest = f"{library}, 500 trees, one CPU thread"
        yield from _line(forest, f"the fastest of {', '.join(peers)}", rows, best)


def _caveats(place: str, section: Section | None) -> str:
    """What a mean alone would hide."""
    rows = _zoo_rows(section)
    if not section or not rows:
        return f"The real networks have not been measured on {place}."
    behind = sum(row.lead < 1 for row in rows)
    text = f"On {place}, Tael is behind the fastest peer in {behind} of {len(rows)} measurements"
    if failed := _count([row for row in section.records if isinstance(row, Failure)]):
        text += f"; files with no time, which the means leave out: {failed}"
    if uncompiled := sum("PyTorch compiled" in row.not_run for row in rows):
        text += f"; PyTorch was not compiled for {uncompiled}"
    if earlier := sum(row.note == EARLIER_PEERS for row in rows):
        text += f"; the peers of {earlier} were timed in an earlier run"
    return text + "."


def _headline(results: dict[str, Section]) -> str:
    places = {"the CPU": "zoo", "the GPU": "gpu-zoo"}
    caveats = [_caveats(place, results.get(suite)) for place, suite in places.items()]
    return "\n".join([table(list(_headline_lines(results))), "", *caveats])


def _zoo_summary(section: Section | None) -> str:
    means = means_by_kind(section)
    return f"{means}\n\nMeasured on {section.machine}." if section and means else NOT_MEASURED


def pages(results: dict[str, Section]) -> dict[Path, str]:
    """What each page, and the chart, should hold."""
    versions = {f"{n} {v}": None for each in results.values() for n, v in each.versions.items()}
    models = [{"Model": f"`{n}`", "What it is": w.about} for n, w in (STANDARD | VARIANTS).items()]
    blocks = {name: render(section) for name, section in results.items()} | {
        "headline": _headline(results),
        "zoo-means": _zoo_summary(results.get("zoo")),
        "gpu-zoo-means": _zoo_summary(results.get("gpu-zoo")),
        "sizing": sizing(results["windows"]) if "windows" in results else NOT_MEASURED,
        "models": table(models),
        "versions": f"Versions: {', '.join(versions)}.",
    }

    def fill(found: re.Match[str]) -> str:
        return f"{found[1]}{blocks.get(found[2], NOT_MEASURED)}\n{found[3]}"

    filled = {ROOT / page: BLOCK.sub(fill, (ROOT / page).read_text()) for page in PAGES}
    return filled | {ROOT / CHART: chart.draw(_compared(results["cpu"]))}
