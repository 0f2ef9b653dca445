"""The other servers: nginx, as the least that HTTP can cost, and two that serve models."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.model import BenchError
from bench.servers import Server, free_port, running

PEER_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tael"
MLSERVER, PYTRITON = "1.7.1", "0.7.0"
XGBOOST = "xgboost-cpu==3.2.0"
LARGEST_BATCH = 32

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

PYTRITON_SCRIPT = """
import sys, numpy, xgboost
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

model, port, largest_batch = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
booster = xgboost.Booster({"nthread": 1}, model_file=model)

@batch
def score(features):
    return {"score": booster.inplace_predict(features)[:, None]}

ports = {"http_address": "127.0.0.1", "http_port": port, "allow_grpc": False}
with Triton(config=TritonConfig(allow_metrics=False, **ports)) as triton:
    triton.bind(
        "xgb",
        score,
        [Tensor(name="features", dtype=numpy.float32, shape=(booster.num_features(),))],
        [Tensor(name="score", dtype=numpy.float32, shape=(1,))],
        config=ModelConfig(max_batch_size=largest_batch),
    )
    triton.serve()
"""


def _nginx() -> Path:
    """The system's, or Debian's unpacked in the cache: installing it would start a web server."""
    if installed := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin"):
        return Path(installed)
    folder = PEER_CACHE / "nginx"
    program = folder / "usr/sbin/nginx"
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unpack = "apt-get download -qq nginx && dpkg-deb -x nginx_*.deb ."
        done = subprocess.run(unpack, shell=True, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise BenchError(f"nginx is missing, and could not be fetched: {done.stderr.strip()}")
    return program


def _python_with(name: str, *installs: list[str]) -> Path:
    """An environment of its own, as these servers pin libraries that the other peers use."""
    folder = PEER_CACHE / "servers" / name
    python = folder / "bin/python"
    if not (folder / "complete").exists():
        print(f"Installing {name} in {folder}", file=sys.stderr)
        pip: list[str | Path] = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        make: list[str | Path] = [sys.executable, "-m", "venv", folder]
        for command in [make, *([*pip, *each] for each in installs)]:
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                raise BenchError(f"{name} could not be installed: {done.stderr.strip()[-500:]}")
        (folder / "complete").touch()
    return python


@contextmanager
def nginx_server(folder: Path) -> Iterator[Server]:
    """One process that answers every request with a constant."""
    program = _nginx()
    port = free_port()
    config = folder / "nginx.conf"
    config.write_text(NGINX_CONFIG.format(folder=folder, port=port))
    with running([program, "-e", "stderr", "-c", config], port, "/", folder) as server:
        yield server


@contextmanager
def mlserver(model: Path, folder: Path) -> Iterator[Server]:
    """With batching, and with no worker processes, which on one core only cost time."""
    python = _python_with(
        f"mlserver-{MLSERVER}",
        [f"mlserver=={MLSERVER}", XGBOOST, "scikit-learn==1.8.0"],
        ["--no-deps", f"mlserver-xgboost=={MLSERVER}"],  # It asks for the GPU's XGBoost.
    )
    port = free_port()
    home = folder / "mlserver"
    home.mkdir()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    settings |= {"parallel_workers": 0, "debug": False, "metrics_endpoint": None}
    (home / "settings.json").write_text(json.dumps(settings))
    served = {
        "name": "xgb",
        "implementation": "mlserver_xgboost.XGBoostModel",
        "parameters": {"uri": str(model)},
        "max_batch_size": LARGEST_BATCH,
        "max_batch_time": 0.005,
    }
    (home / "model-settings.json").write_text(json.dumps(served))
    command = [python.with_name("mlserver"), "start", home]
    with running(command, port, "/v2/models/xgb/ready", folder) as server:
        yield server


@contextmanager
def pytriton(model: Path, folder: Path) -> Iterator[Server]:
    """Triton itself, batching dynamically in front of XGBoost in Python."""
    python = _python_with(f"pytriton-{PYTRITON}", [f"nvidia-pytriton=={PYTRITON}", XGBOOST])
    port = free_port()
    command = [python, "-c", PYTRITON_SCRIPT, model, port, LARGEST_BATCH]
    with running(command, port, "/v2/models/xgb/ready", folder) as server:
        yield server
