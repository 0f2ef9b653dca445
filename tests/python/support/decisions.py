"""Decision folders for tests, a real Redis, and ways to call and to read the log."""

import functools
import http.client
import itertools
import json
import shutil
import signal
import socket
import subprocess
import textwrap
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from servers import PATIENCE, wait_until

CREDIT = Path(__file__).resolve().parents[3] / "examples/credit"

# It counts and adds up each card's payments, and has no model.
PAYMENTS = """
    name: pay
    inputs: {card: string, amount: number, time: optional timestamp}
    features:
      seen: {count: payments, by: card, window: 1h}
      spent: {sum: amount, by: card, window: 30d}
    rules:
      - {name: large, when: amount > 1000, then: decline, reason: too_large}
    otherwise: approve
    outputs: {seen: seen, spent: spent}
"""


@functools.cache
def forest(*names):
    """A classifier whose risk rises with each column, from 0 to 1000, and with the first most."""
    random = np.random.default_rng(len(names))
    rows = pd.DataFrame(random.uniform(0, 1000, (2000, len(names))), columns=list(names))
    margin = (rows - 500) @ (1 / np.arange(1, len(names) + 1)) / 100 - 2
    labels = random.random(len(rows)) < 1 / (1 + np.exp(-margin))
    options = {"objective": "binary:logistic", "max_depth": 3, "nthread": 1}
    return xgboost.train(options, xgboost.DMatrix(rows, labels), 20)


def make_folder(path, yaml, files=None):
    """Each of `files` is a booster, bytes or text."""
    path.mkdir(parents=True, exist_ok=True)
    (path / "decision.yaml").write_text(textwrap.dedent(yaml).lstrip("\n"))
    for name, content in (files or {}).items():
        (path / name).parent.mkdir(exist_ok=True)
        if isinstance(content, xgboost.Booster):
            content.save_model(path / name)
        else:
            (path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def as_requests(*rows):
    """A row is the inputs, or else a whole request."""
    requests = (row if "inputs" in row else {"inputs": row} for row in rows)
    return "".join(json.dumps(request) + "\n" for request in requests).encode()


def decide(tael, folder, *rows, flags=()):
    return lines_of(tael("decide", folder, "-", *flags, stdin=as_requests(*rows)).stdout)


def records(tael, state, *flags):
    return lines_of(tael("log", "export", "--state", state, *flags).stdout)


def as_history(records):
    """Records as the JSON Lines that a backfill reads."""
    rows = (each["inputs"] | {"id": each["id"], "time": each["time"]} for each in records)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def replayed(tael, state, *flags):
    return [line["result"] for line in lines_of(tael("replay", "--state", state, *flags).stdout)]


def post(server, id, name="pay", **inputs):
    return server.post(f"/v1/decisions/{name}", {"id": id, "inputs": inputs})


def ask(server, id, name="pay", **inputs):
    reply = post(server, id, name, **inputs)
    assert reply.status == 200, reply.body
    return reply.json()


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def kill(serve, server):
    serve.started.remove(server)
    server.process.kill()
    server.process.wait()
    server.reader.join()
    server.process.stderr.close()


class Redis:
    """A real redis-server on a free loopback port. It keeps its data across a restart."""

    def __init__(self, folder, *flags, host="127.0.0.1", port=None, program="redis-server"):
        assert shutil.which(program), "install those of requirements/debian-test.txt"
        self.program = program
        self.host, self.port = host, port or self.free_port()
        self.url = f"redis://{host}:{self.port}"
        self.folder = folder
        self.flags = [
            "--bind",
            host,
            "--port",
            str(self.port),
            "--save",
            "",
            *map(str, flags),
        ]
        folder.mkdir()
        self.start()

    @staticmethod
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return probe.getsockname()[1]

    def __call__(self, *words):
        command = ["redis-cli", "-h", self.host, "-p", str(self.port), *map(str, words)]
        return subprocess.run(command, capture_output=True, timeout=PATIENCE).stdout.strip()

    def start(self):
        command = [self.program, "--appendonly", "yes", "--appendfsync", "no", *self.flags]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        wait_until(lambda: self("PING").startswith((b"PONG", b"NOAUTH")))

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.thaw()
        self.process.terminate()
        self.process.wait(PATIENCE)

    close = stop


class Traffic:
    """Clients that pay with a few cards until told to stop, and send again what got no answer."""

    def __init__(self, pause=0):
        self.pause = pause
        self.ids = itertools.count()
        self.answers = {}
        self.unanswered = []
        self.statuses = Counter()

    def pay_until(self, stop, port):
        connection = http.client.HTTPConnection("127.0.0.1", port, PATIENCE)
        while not stop.wait(self.pause):
            try:
                id = self.unanswered.pop()
            except IndexError:
                id = next(self.ids)
            request = {"id": str(id), "inputs": {"card": f"c{id % 3}", "amount": 1}}
            try:
                connection.request("POST", "/v1/decisions/pay", json.dumps(request))
                reply = connection.getresponse()
                status, body = reply.status, reply.read()
            except (OSError, http.client.HTTPException):
                self.unanswered.append(id)
                break
            self.statuses[status] += 1
            if status == 200:
                self.answers[str(id)] = json.loads(body)
            else:
                self.unanswered.append(id)
        connection.close()

    @contextmanager
    def at(self, server):
        stop = threading.Event()
        arguments = stop, server.ports["http"]
        threads = [threading.Thread(target=self.pay_until, args=arguments) for _ in range(6)]
        for thread in threads:
            thread.start()
        try:
            self.await_more(5)
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def finish_at(self, server):
        while self.unanswered:
            id = self.unanswered.pop()
            self.answers[str(id)] = ask(server, str(id), card=f"c{id % 3}", amount=1)

    def await_more(self, count):
        wanted = len(self.answers) + count
        wait_until(lambda: len(self.answers) >= wanted)

    def check(self, logged):
        """Every answer is on record once, and each card's payments count 1, 2, 3 and so on."""
        by_id = {record["id"]: record for record in logged}
        assert len(by_id) == len(logged)
        assert all(answer.items() <= by_id[id].items() for id, answer in self.answers.items())
        seen = Counter()
        for record in logged:
            seen[record["inputs"]["card"]] += 1
            assert record["features"]["spent"] == seen[record["inputs"]["card"]]
