"""What the command line chose, as the suites see it."""

from dataclasses import dataclass
from pathlib import Path

from bench.program import Program
from bench.timing import Schedule
from bench.workloads.catalog import Workload
from bench.workloads.store import Store


@dataclass(frozen=True)
class Settings:
    tael: Program
    store: Store
    shared: Path  # The folder of public data, which a few suites need.
    schedule: Schedule
    workloads: list[str]  # Empty for all.
    batches: list[int]  # Empty for each workload's own.
    compiled_peers: list[str]  # The packages of those that run only on request.
    csv_rows: int
    without: list[str]  # Of "peers" and "compile": what the zoo's suites leave out.
    profile: bool  # Whether they print each row's steps.

    def chosen(self, *workloads: Workload) -> list[Workload]:
        return [each for each in workloads if not self.workloads or each.name in self.workloads]
