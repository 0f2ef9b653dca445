"""What the suites measure, and the file that keeps it."""

import json
import os
import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

PACKAGES = (
    *("onnxruntime", "openvino", "xgboost", "xgboost-cpu", "lightgbm", "scikit-learn-intelex"),
    *("tl2cgen", "lleaves", "pandas", "torch", "transformers", "zen-engine", "nvforest-cu13"),
)

EARLIER_PEERS = "peers timed in an earlier run"


@dataclass(frozen=True)
class Comparison:
    """One model at one batch size. Times are microseconds a call."""

    workload: str
    batch: int
    p50: float
    p99: float
    peers: dict[str, tuple[float, float]]  # p50 and p99, less the peer's empty call.
    specialists: dict[str, tuple[float, float]] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)  # Why, by peer.
    target: float | None = None
    avx2_p50: float | None = None
    avx2_peers: dict[str, tuple[float, float]] | None = None  # With the specialists.
    floor: float | None = None
    disturbed: bool = False  # Other programs shared the core, which inflates long calls most.
    note: str | None = None  # How it differs from the rest of its section.

    @property
    def key(self) -> object:
        return self.workload, self.batch

    @property
    def lead(self) -> float:
        return fastest(self.peers)[1] / self.p50

    @property
    def lead_over_all(self) -> float:
        return fastest(self.peers | self.specialists)[1] / self.p50


@dataclass(frozen=True)
class Failure:
    """A comparison that could not be made, as when Tael refuses the model or scores it wrongly."""

    workload: str
    batch: int
    reason: str
    note: str | None = None

    @property
    def key(self) -> object:
        return self.workload, self.batch


@dataclass(frozen=True)
class Figure:
    """Any other measurement, with the range in which it meets its target."""

    workload: str
    measure: str
    value: float
    unit: str
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None
    note: str | None = None

    @property
    def key(self) -> object:
        """A workload's figures are replaced together, as their wording follows the settings."""
        return self.workload


Record = Comparison | Failure | Figure


def fastest(peers: dict[str, tuple[float, float]]) -> tuple[str, float]:
    name = min(peers, key=lambda peer: peers[peer][0])
    return name, peers[name][0]


@dataclass(frozen=True)
class Section:
    """One suite's records, which are from this machine unless they have a note."""

    machine: str
    versions: dict[str, str]
    records: list[Record]

    def updated_by(self, newer: "Section") -> "Section":
        """Keeps the rows that a partial run left out, with a note if they are not comparable."""
        note = None
        if newer.machine != self.machine:
            note = f"measured on {self.machine}"
        elif any(newer.versions.get(name, own) != own for name, own in self.versions.items()):
            note = "measured with earlier versions of the peers"
        kept = [replace(record, note=record.note or note) for record in self.records]
        groups = replace(self, records=kept)._by_key() | newer._by_key()
        return replace(newer, records=list(chain(*groups.values())))

    def lend_peers(self, record: Record, machine: str) -> Record:
        """Gives a row in which Tael ran alone the peers' times from here, on the same processor."""
        earlier = self._by_key().get(record.key, [None])[0]
        if not isinstance(record, Comparison) or not isinstance(earlier, Comparison):
            return record
        if record.peers or earlier.note not in (None, EARLIER_PEERS):
            return record
        if machine.split(" (")[0] != self.machine.split(" (")[0]:
            return record
        return replace(record, peers=earlier.peers, not_run=earlier.not_run, note=EARLIER_PEERS)

    def _by_key(self) -> dict[object, list[Record]]:
        groups: dict[object, list[Record]] = {}
        for record in self.records:
            groups.setdefault(record.key, []).append(record)
        return groups


def describe_machine() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = facts.get("flags", "").split()
    vectors = "AVX-512" if "avx512bw" in flags else "AVX2" if "avx2" in flags else "no AVX2"
    family = f"family {facts.get('cpu family')}, model {facts.get('model')}"
    cores = len(os.sched_getaffinity(0))
    return f"{facts.get('model name', platform.machine())} ({family}), {vectors}, {cores} cores"


def installed_versions() -> dict[str, str]:
    versions = {}
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _record(row: dict[str, Any]) -> Record:
    return (Failure if "reason" in row else Comparison if "batch" in row else Figure)(**row)


def load_results(path: Path) -> dict[str, Section]:
    stored = json.loads(path.read_text()) if path.exists() else {}
    return {
        suite: Section(
            section["machine"],
            section["versions"],
            [_record(row) for row in section["records"]],
        )
        for suite, section in stored.items()
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items() if item is not None}
    if isinstance(value, tuple | list):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def save_results(results: dict[str, Section], path: Path) -> None:
    """A record on each line, so that a change reads well in a diff."""
    sections = []
    for suite, section in results.items():
        rows = ",\n".join(f"  {json.dumps(_rounded(asdict(row)))}" for row in section.records)
        sections.append(
            f'"{suite}": {{\n "machine": {json.dumps(section.machine)},\n'
            f' "versions": {json.dumps(section.versions)},\n "records": [\n{rows}\n]}}'
        )
    path.write_text("{\n" + ",\n".join(sections) + "\n}\n")
