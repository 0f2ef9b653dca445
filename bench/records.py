"""What the suites measure, and the file that keeps it."""

import json
import os
import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

PACKAGES = (
    *("onnxruntime", "openvino", "xgboost", "xgboost-cpu", "lightgbm", "scikit-learn-intelex"),
    *("tl2cgen", "lleaves", "pandas", "torch", "tensorrt"),
)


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

    @property
    def key(self) -> object:
        return self.workload, self.batch

    @property
    def lead(self) -> float:
        return fastest(self.peers)[1] / self.p50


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

    @property
    def key(self) -> object:
        """A workload's figures are replaced together, as their wording follows the settings."""
        return self.workload


Record = Comparison | Figure


def fastest(peers: dict[str, tuple[float, float]]) -> tuple[str, float]:
    name = min(peers, key=lambda peer: peers[peer][0])
    return name, peers[name][0]


@dataclass(frozen=True)
class Section:
    """One suite's records, all from one kind of machine."""

    machine: str
    versions: dict[str, str]
    records: list[Record]

    def updated_by(self, newer: "Section") -> "Section":
        """Keeps the rows that a partial run left out, unless the machine or a version changed."""
        if (newer.machine, newer.versions) != (self.machine, self.versions):
            return newer
        groups = self._by_key() | newer._by_key()
        return Section(self.machine, self.versions, list(chain(*groups.values())))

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


def load_results(path: Path) -> dict[str, Section]:
    stored = json.loads(path.read_text()) if path.exists() else {}
    return {
        suite: Section(
            section["machine"],
            section["versions"],
            [(Comparison if "batch" in row else Figure)(**row) for row in section["records"]],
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
