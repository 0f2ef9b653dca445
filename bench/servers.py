"""Starts servers on loopback and loads them: the server on one core, and the load on another."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.model import BenchError, Feed
from bench.program import Program

DATATYPES = {"float32": "FP32", "float64": "FP64", "int32": "INT32", "int64": "INT64"}
START_PATIENCE = 120

NGINX_CONFIG = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{ listen 127.0.0.1:{port}; location / {{ return 200 '{{"score":0.5}}'; }} }}
}}
"""

Report = dict[str, Any]


def _pinned(command: Sequence[object], core: int) -> list[str]:
    """`core` counts among those that we may use."""
    cores = sorted(os.sched_getaffinity(0))
    return ["taskset", "-c", str(cores[core]), *map(str, command)]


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

    def resident_megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: Sequence[object], port: int, ready: str, folder: Path) -> Iterator[Server]:
    """Runs a server until the block ends. It has started when the path `ready` answers."""
    log = folder / f"{port}.log"
    with log.open("w") as output:
        process = subprocess.Popen(_pinned(command, -1), stdout=output, stderr=output, cwd=folder)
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
def tael_server(tael: Program, folder: Path, *arguments: object) -> Iterator[Server]:
    port = free_port()
    ports = ["--http-port", port, "--allow-grpc=false", "--allow-metrics=false"]
    command = [tael.path, "serve", *arguments, *tael.flags, *ports]
    with running(command, port, "/v2/health/ready", folder) as server:
        yield server


def _nginx() -> Path:
    """The system's, or Debian's unpacked in the cache: installing it would start a web server."""
    if installed := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"):
        return Path(installed)
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tael/nginx"
    program = folder / "usr/sbin/nginx"
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unpack = "apt-get download -qq nginx && dpkg-deb -x nginx_*.deb ."
        done = subprocess.run(unpack, shell=True, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise BenchError(f"nginx is missing, and could not be fetched: {done.stderr.strip()}")
    return program


@contextmanager
def nginx_server(folder: Path) -> Iterator[Server]:
    """One process that answers every request with a constant."""
    program = _nginx()
    port = free_port()
    config = folder / "nginx.conf"
    config.write_text(NGINX_CONFIG.format(folder=folder, port=port))
    with running([program, "-e", "stderr", "-c", config], port, "/", folder) as server:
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


def record_requests(path: Path, feeds: Sequence[Feed]) -> Path:
    path.write_text("".join(json.dumps(body_of(feed)) + "\n" for feed in feeds))
    return path


def load_together(tael: Program, server: Server, *loads: Sequence[object]) -> list[Report]:
    """Each load is a path, and then the flags of `tael load`."""
    processes = [
        subprocess.Popen(
            _pinned([tael.path, "load", f"127.0.0.1:{server.port}{path}", *flags, "--json"], 0),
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
