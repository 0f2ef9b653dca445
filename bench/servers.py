"""Starts servers on loopback and loads them: the server on one core, and the load on another."""

import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.model import Array, BenchError, Feed
from bench.program import Program
from bench.settings import Settings

DATATYPES = {"float32": "FP32", "float64": "FP64", "int32": "INT32", "int64": "INT64"}
START_PATIENCE = 120


Report = dict[str, Any]


def _pinned(command: Sequence[object], cores: slice) -> list[str]:
    """`cores` counts among those that we may use."""
    chosen = sorted(os.sched_getaffinity(0))[cores]
    return ["taskset", "-c", ",".join(map(str, chosen)), *map(str, command)]


def turn_of(settings: Settings) -> float:
    """Seconds of load. A p99 needs far more calls than a median does."""
    return 10 * settings.schedule.seconds


def answered_whole(report: Report) -> Report:
    if report["failures"]:
        raise BenchError(f"some requests failed: {report['failures']}")
    return report


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def call(self, method: str, path: str, body: object = None) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=START_PATIENCE)
        try:
            connection.request(method, path, None if body is None else json.dumps(body))
            reply = connection.getresponse()
            if reply.status != 200:
                raise BenchError(f"{path} answered {reply.status}: {reply.read()[:300]!r}")
            return reply.read()
        finally:
            connection.close()

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def written_kilobytes(self) -> float:
        counts = dict(
            line.split(": ") for line in Path(f"/proc/{self.pid}/io").read_text().splitlines()
        )
        return int(counts["write_bytes"]) / 1e3

    def resident_megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(
    command: Sequence[object], port: int, ready: str, folder: Path, cores: int = 1
) -> Iterator[Server]:
    """Runs a server until the block ends. It has started when the path `ready` answers."""
    log = folder / f"{port}.log"
    with log.open("w") as output:
        pinned = _pinned(command, slice(-cores, None))
        process = subprocess.Popen(pinned, stdout=output, stderr=output, cwd=folder)
    try:
        server = Server(process.pid, port)
        deadline = time.monotonic() + START_PATIENCE
        while True:
            try:
                server.call("GET", ready)
                break
            except (OSError, BenchError):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"{command[0]} did not start: {log.read_text()}") from None
                time.sleep(0.05)
        yield server
    finally:
        process.terminate()
        process.wait()


@contextmanager
def tael_server(
    tael: Program, folder: Path, *arguments: object, cores: int = 1
) -> Iterator[Server]:
    port = free_port()
    ports = ["--http-port", port, "--allow-grpc=false", "--allow-metrics=false"]
    command = [tael.path, "serve", *arguments, *tael.flags, *ports]
    with running(command, port, "/v2/health/ready", folder, cores) as server:
        yield server


def body_of(feed: Feed) -> Report:
    tensors = [
        {
            "name": name,
            "datatype": DATATYPES[x.dtype.name],
            "shape": x.shape,
            "data": x.ravel().tolist(),
        }
        for name, x in feed.items()
    ]
    return {"inputs": tensors}


def check_served(server: Server, path: str, feed: Feed, expected: Array) -> None:
    served = json.loads(server.call("POST", path, body_of(feed)))["outputs"][0]["data"]
    if not np.array_equal(np.array(served, expected.dtype), expected.ravel()):
        raise BenchError(f"the scores of {path} differ from those of tael run")


def record_requests(path: Path, feeds: Sequence[Feed]) -> Path:
    path.write_text("".join(json.dumps(body_of(feed)) + "\n" for feed in feeds))
    return path


def load_together(tael: Program, server: Server, *loads: Sequence[object]) -> list[Report]:
    """Each load is a path, and then the flags of `tael load`."""
    processes = [
        subprocess.Popen(
            _pinned(
                [tael.path, "load", f"127.0.0.1:{server.port}{path}", *flags, "--json"], slice(1)
            ),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for path, *flags in loads
    ]
    outputs = [process.communicate() for process in processes]
    for report, errors in outputs:
        if not report:
            raise BenchError(f"tael load failed: {errors.decode().strip()}")
    return [json.loads(report) for report, _ in outputs]


def load(tael: Program, server: Server, *arguments: object) -> Report:
    return load_together(tael, server, arguments)[0]
