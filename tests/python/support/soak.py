"""soak.py [--minutes 60] [--rate 200]: mixed traffic on loopback, to see that memory stays flat.

Each round opens new connections, checks every answer and sends some bad requests. Every tenth
reloads a model. It fails on a wrong answer, or if memory or open files go on growing.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import servers
from program import ROOT, Tael
from servers import Servers, json_request, raw_head

MOST_GROWTH = 0.02  # Of resident memory, from the second quarter of the run to the last.
CALLS_IN_A_ROUND = 200
EXAMPLES = ROOT / "examples"


class Traffic:
    def __init__(self, server):
        self.server = server
        random = np.random.default_rng(0)
        self.rows = random.uniform(-2, 9, (256, 19)).astype(np.float32)
        self.ticks = random.uniform(1, 2, (CALLS_IN_A_ROUND, 1, 1, 21)).astype(np.float32)
        self.scores = np.float32(server.infer("credit", json_request(features=self.rows)).output())
        self.rises = {}
        self.applicant = json.loads((EXAMPLES / "credit/request.json").read_text())["inputs"]

    def score(self, client, count):
        scores = client.run("credit", {"features": self.rows[:count]}).as_numpy("score")
        assert np.array_equal(scores[:, 0], self.scores[:count])

    def tick(self, client, sequence, step):
        feeds = {"book": self.ticks[step]}
        result = client.run("rise", feeds, sequence_id=sequence, sequence_start=step == 0)
        rise = result.as_numpy("rise")[0, 0]
        assert self.rises.setdefault(step, rise) == rise

    def decide(self, number, step):
        """Every customer is new, and so gets the same outcome."""
        name = f"{number}-{step}"
        request = {"id": name, "inputs": self.applicant | {"customer": name}}
        reply = self.server.post("/v1/decisions/credit", request)
        assert reply.status == 200, reply.body
        assert "fallback" in reply.json() or reply.json()["outcome"] == "decline"

    def misbehave(self, number):
        server = self.server
        server.infer(f"absent-{number}", {}).error(404)
        server.infer("credit", b'{"inputs": [').error(400)
        with server.connect() as connection:
            connection.sendall(raw_head("/v2/models/credit/infer", "Content-Length: 99\r\n") + b"{")

    def run_round(self, number):
        """Its sequence is never ended, and so must expire."""
        clients = [self.server.client(protocol) for protocol in ("http", "grpc")]
        for step in range(CALLS_IN_A_ROUND // 2):
            if step % 10 == 9:
                self.decide(number, step)
            else:
                self.score(clients[step % 2], 1 + (number * step) % 256 if step % 10 < 2 else 1)
            self.tick(clients[step % 2], number + 1, step)
        self.misbehave(number)
        if number % 10 == 0:
            assert self.server.post("/v2/repository/models/credit/load").status == 200
        while self.server.clients:
            self.server.clients.pop().close()


def soak(program, minutes, rate):
    """Gives the resident bytes and the open files after each round."""
    samples = []
    with tempfile.TemporaryDirectory() as folder, Servers(program) as serve:
        models = shutil.copytree(EXAMPLES / "trading/models", Path(folder, "models"))
        shutil.copy(EXAMPLES / "credit/model.json", models / "credit.json")
        shutil.copytree(EXAMPLES / "credit", models / "applications")
        flags = ["--model-control-mode", "explicit", "--load-model", "*"]
        server = serve(models, *flags, "--state", Path(folder, "state"))
        traffic = Traffic(server)
        end = time.monotonic() + 60 * minutes
        for number in itertools.count():
            began = time.monotonic()
            if began > end:
                return samples
            traffic.run_round(number)
            time.sleep(max(0, began + CALLS_IN_A_ROUND / rate - time.monotonic()))
            files = len(os.listdir(f"/proc/{server.process.pid}/fd"))
            samples.append((server.resident_bytes(), files))
            if number % 100 == 0:
                print(f"round {number}: {samples[-1][0] / 2**20:.1f} MiB", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser("./run soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--rate", type=float, default=200, help="requests a second")
    options = parser.parse_args()
    servers.PATIENCE = 600
    samples = soak(Tael().path, options.minutes, options.rate)
    if len(samples) < 8:
        raise SystemExit("the run was too short to judge")
    quarters = np.array_split(samples, 4)
    memory, files = ([statistics.median(part[:, i]) for part in quarters] for i in (0, 1))
    print(f"{len(samples) * CALLS_IN_A_ROUND:,} requests in {options.minutes:g} minutes")
    print("resident MiB, by quarter:", *(f"{size / 2**20:.1f}" for size in memory))
    print("open files, by quarter:", *(f"{count:g}" for count in files))
    if memory[3] > (1 + MOST_GROWTH) * memory[1] or files[3] > files[1] + 2:
        raise SystemExit("the server grew")


if __name__ == "__main__":
    main()
