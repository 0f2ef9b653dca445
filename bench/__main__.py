"""The command line of ./run bench."""

import argparse
import os
import sys
from pathlib import Path

from bench import chart
from bench.model import BenchError
from bench.peers import PEERS
from bench.program import Program
from bench.records import Comparison, Section, installed_versions, load_results, save_results
from bench.settings import Settings
from bench.suites import SUITES, Suite
from bench.tables import cells_of, fill_page, render
from bench.timing import Schedule
from bench.workloads import STANDARD, VARIANTS, Store

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tael/workloads"
RESULTS = ROOT / "bench/results.json"
PAGE = ROOT / "docs/performance.md"


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench", description="Times Tael beside its peers.")
    add = parser.add_argument
    known = STANDARD | VARIANTS
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"default all: {', '.join(known)}")
    add("--suite", action="append", choices=SUITES, help="run only this; may be repeated")
    add("--batch", type=_counts, default=[], metavar="N,N", help="in place of a workload's own")
    add("--models", type=Path, default=CACHE, metavar="DIR", help="where models are found or made")
    add("--tael", type=Path, default=ROOT / "build/bin/tael", metavar="FILE", help="the program")
    add("--rounds", type=_count, default=3, metavar="N", help="turns for each engine (default 3)")
    add("--seconds", type=float, default=0.05, metavar="X", help="of one turn (default 0.05)")
    add("--csv-rows", type=_count, default=1_000_000, metavar="N", help="for the score suite")
    compiled = sorted({peer.package for peer in PEERS if peer.slow_to_build})
    add("--peer", action="append", default=[], choices=compiled, help="add it; compiling is slow")
    add("--json", type=Path, metavar="FILE", help="write this run's results there")
    add("--record", action="store_true", help="update bench/results.json and docs/performance.md")
    add("--record-from", type=Path, metavar="FILE", help="do so from another run's --json instead")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        if name not in known:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(known)}")
    if not arguments.record_from and not arguments.tael.is_file():
        parser.error(f"{arguments.tael} is missing; ./run build makes it")
    return arguments


def _run_suite(name: str, suite: Suite, settings: Settings) -> tuple[Section, bool]:
    """What was measured, and whether the suite reached its end."""
    section = Section(suite.machine(), installed_versions(), [])
    try:
        for record in suite.run(settings):
            section.records.append(record)
            print(*filter(None, cells_of(record).values()), sep="  ", file=sys.stderr)
    except BenchError as error:
        print(f"bench: {name}: {error}", file=sys.stderr)
        return section, False
    return section, True


def _record(measured: dict[str, Section]) -> None:
    results = load_results(RESULTS)
    for name, section in measured.items():
        results[name] = results.get(name, section).updated_by(section)
    save_results(results, RESULTS)
    results = load_results(RESULTS)  # The page shows the figures as they are stored.
    PAGE.write_text(fill_page(PAGE.read_text(), results))
    if "cpu" in results:
        rows = [row for row in results["cpu"].records if isinstance(row, Comparison)]
        PAGE.with_suffix(".svg").write_text(chart.draw(rows))


def main() -> int:
    arguments = _arguments()
    if arguments.record_from:
        _record(load_results(arguments.record_from))
        return 0
    shared = Path(os.environ.get("TAEL_SHARED", ROOT.parent / "shared"))
    settings = Settings(
        tael=Program(arguments.tael.resolve()),
        store=Store(arguments.models.resolve(), shared),
        schedule=Schedule(arguments.rounds, arguments.seconds),
        workloads=arguments.workloads,
        batches=arguments.batch,
        compiled_peers=arguments.peer,
        csv_rows=arguments.csv_rows,
    )
    measured, all_finished = {}, True
    for name in arguments.suite or [name for name, suite in SUITES.items() if suite.by_default]:
        section, finished = _run_suite(name, SUITES[name], settings)
        all_finished &= finished
        if section.records:
            measured[name] = section
            print(f"## {name}\n\n{render(section)}\n", flush=True)
    if arguments.json:
        save_results(measured, arguments.json)
    if arguments.record:
        _record(measured)
    return 0 if all_finished else 1


if __name__ == "__main__":
    sys.exit(main())
