"""What the command line chose, as the suites see it."""

from dataclasses import dataclass

from bench.program import Program
from bench.timing import Schedule
from bench.workloads import Store, Workload


@dataclass(frozen=True)
class Settings:
    tael: Program
    store: Store
    schedule: Schedule
    workloads: list[str]  # Empty for all.
    batches: list[int]  # Empty for each workload's own.
    compiled_peers: list[str]  # The packages of those that run only on request.
    csv_rows: int

    def chosen(self, *workloads: Workload) -> list[Workload]:
        return [each for each in workloads if not self.workloads or each.name in self.workloads]
