"""The command line of ./run bench."""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.model import BenchError
from bench.pages import ROOT, means_by_kind, pages
from bench.peers import PEERS
from bench.program import Program
from bench.records import Failure, Section, installed_versions, load_results, save_results
from bench.settings import Settings
from bench.suites import SUITES
from bench.tables import cells_of, render
from bench.timing import Schedule
from bench.workloads.catalog import WORKLOADS
from bench.workloads.store import Store

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tael/workloads"
RESULTS = ROOT / "bench/results.json"


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench", description="Times Tael beside its peers.")
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"default all: {', '.join(WORKLOADS)}")
    add("--suite", action="append", choices=SUITES, help="run only this; may be repeated")
    add("--batch", type=_counts, default=[], metavar="N,N", help="in place of a workload's own")
    add("--models", type=Path, default=CACHE, metavar="DIR", help="where models are found or made")
    add("--tael", type=Path, default=ROOT / "build/bin/tael", metavar="FILE", help="the program")
    add("--rounds", type=_count, default=3, metavar="N", help="turns for each engine (default 3)")
    add("--seconds", type=float, default=0.05, metavar="X", help="of one turn (default 0.05)")
    add("--csv-rows", type=_count, default=1_000_000, metavar="N", help="for score and pipelines")
    compiled = sorted({peer.package for peer in PEERS if peer.slow_to_build})
    add("--peer", action="append", default=[], choices=compiled, help="add it; compiling is slow")
    skip = "skip the peers' times, or torch.compile, in the zoo's suites"
    add("--without", action="append", default=[], choices=["peers", "compile"], help=skip)
    add("--profile", action="store_true", help="print the steps of each of the zoo's rows")
    add("--json", type=Path, metavar="FILE", help="write this run's results there")
    add("--record", action="store_true", help="update bench/results.json and the docs' tables")
    add("--record-from", type=Path, metavar="FILE", help="do so from another run's --json instead")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload '{name}'; choose from {', '.join(WORKLOADS)}")
    if not arguments.record_from and not arguments.tael.is_file():
        parser.error(f"{arguments.tael} is missing; ./run build makes it")
    return arguments


def _run_suite(name: str, settings: Settings, keep: Callable[[Section], None]) -> bool:
    """Prints each row and hands over the section so far. True if no row failed."""
    suite, stored = SUITES[name], load_results(RESULTS).get(name)
    section = Section(suite.machine(), installed_versions(), [])
    finished = True
    try:
        for record in suite.run(settings):
            row = stored.lend_peers(record, section.machine) if stored else record
            section.records.append(row)
            print(*filter(None, cells_of(row).values()), sep="  ", file=sys.stderr, flush=True)
            keep(section)
    except BenchError as error:
        print(f"bench: {name}: {error}", file=sys.stderr)
        finished = False
    if section.records:
        parts = [f"## {name}", render(section), means_by_kind(section)]
        print(*filter(None, parts), sep="\n\n", end="\n\n", flush=True)
    return finished and not any(isinstance(row, Failure) for row in section.records)


def _record(measured: dict[str, Section]) -> None:
    results = load_results(RESULTS)
    for name, section in measured.items():
        results[name] = results.get(name, section).updated_by(section)
    save_results(results, RESULTS)
    # The pages show the figures as they are stored.
    for path, text in pages(load_results(RESULTS)).items():
        path.write_text(text)


def main() -> int:
    arguments = _arguments()
    if arguments.record_from:
        _record(load_results(arguments.record_from))
        return 0
    shared = Path(os.environ.get("TAEL_SHARED", ROOT.parent / "shared"))
    settings = Settings(
        tael=Program(arguments.tael.resolve()),
        store=Store(arguments.models.resolve()),
        shared=shared,
        schedule=Schedule(arguments.rounds, arguments.seconds),
        workloads=arguments.workloads,
        batches=arguments.batch,
        compiled_peers=arguments.peer,
        csv_rows=arguments.csv_rows,
        without=arguments.without,
        profile=arguments.profile,
    )
    measured: dict[str, Section] = {}

    def keep(name: str, section: Section) -> None:
        """After every row, so that a run which is cut short loses none."""
        measured[name] = section
        if arguments.json:
            save_results(measured, arguments.json)

    all_finished = True
    for name in arguments.suite or [name for name, suite in SUITES.items() if suite.by_default]:
        all_finished &= _run_suite(name, settings, partial(keep, name))
    if arguments.record:
        _record(measured)
    return 0 if all_finished else 1


if __name__ == "__main__":
    sys.exit(main())
