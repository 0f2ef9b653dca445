"""Drives the tael program."""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import numpy as np

from bench.model import ROWS, Array, BenchError, Feed, has_rows
from bench.timing import Contender, Timing


@dataclass(frozen=True)
class Program:
    path: Path
    flags: tuple[str, ...] = ("--threads", "1")  # For each command that runs a model.
    environment: dict[str, str] = field(default_factory=dict)

    def __call__(self, *arguments: object) -> str:
        command = [str(each) for each in (self.path, *arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | self.environment
        )
        if done.returncode != 0:
            # The reason may go into the docs, where this machine's folders mean nothing.
            said = re.sub(r"(?<![^\s'])/(?:[^\s/']+/)+(?=[^\s/']+\.)", "", done.stderr.strip())
            raise BenchError(f"tael {arguments[0]} failed: {said or f'status {done.returncode}'}")
        return done.stdout

    def python_package(self) -> ModuleType:
        """The one that was built beside the program."""
        sys.path.insert(0, str(self.path.parents[1] / "python"))
        return importlib.import_module("tael")

    def scores(self, model: Path, feed: Feed) -> Array:
        """The model's one output, from `tael run`."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            files = {key: folder / f"{key}.npy" for key in feed}
            for key, path in files.items():
                np.save(path, feed[key])
            self("run", model, *input_flags(files), *self.flags, "-o", folder / "out")
            outputs = list((folder / "out").iterdir())
            if len(outputs) != 1:
                raise BenchError(f"{model} has {len(outputs)} outputs, and one was expected")
            scores: Array = np.load(outputs[0])
            return scores

    def bench(self, model: Path, files: dict[str, Path], batch: int, *more: object) -> str:
        rows = ["--batch", batch] if has_rows(files) else []
        return self("bench", model, *input_flags(files), *rows, *self.flags, *more)

    def contender(
        self, model: Path, files: dict[str, Path], batch: int, *more: object
    ) -> Contender:
        """Times calls within the program, by `tael bench`."""

        def time_calls(seconds: float) -> Timing:
            report = self.bench(model, files, batch, "--seconds", seconds, "--json", *more)
            result = json.loads(report)["results"][0]
            return Timing(result["p50_us"], result["p99_us"])

        return time_calls


def input_flags(files: dict[str, Path]) -> list[str]:
    values = (str(path) if name == ROWS else f"{name}={path}" for name, path in files.items())
    return [part for value in values for part in ("--input", value)]


def data_flags(files: dict[str, Path]) -> list[str]:
    return [f"--data={name}={path}" for name, path in files.items()]


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_megabytes: float


def usage_of(command: Sequence[object]) -> Usage:
    """Runs a command to its end, under GNU time: a child of ours would inherit our peak memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "--format=%M", "--output", report.name, *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(timed, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise BenchError(f"{command[0]} failed: {done.stderr.strip()}")
        return Usage(seconds, int(report.read()) * 1024 / 1e6)
