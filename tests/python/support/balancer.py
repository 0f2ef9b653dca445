"""A real HAProxy in front of three replicas, and callers that go through it."""

import collections
import contextlib
import http.client
import itertools
import json
import shutil
import socket
import subprocess
import threading
import time

from program import ROOT
from servers import PATIENCE, wait_until

CALLERS = 24
CARDS = 20


@contextlib.contextmanager
def haproxy(replicas, folder):
    """Its port. Only the addresses differ from those of the file in deploy/."""
    program = shutil.which("haproxy") or "/usr/sbin/haproxy"
    config = (ROOT / "deploy/haproxy.cfg").read_text()
    with socket.create_server(("127.0.0.1", 0), backlog=CALLERS) as listener:
        config = config.replace("0.0.0.0:8000", f"fd@{listener.fileno()}")
        for n, replica in enumerate(replicas):
            address = "127.0.0.1:{http} agent-port {agent}".format(**replica.ports)
            config = config.replace(f"10.0.0.1{n}:8000 agent-port 8003", address)
        assert "10.0.0." not in config
        (folder / "haproxy.cfg").write_text(config + "    http-response set-header Replica %s\n")
        command = [program, "-db", "-n", "200", "-f", folder / "haproxy.cfg"]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()])
        try:
            yield listener.getsockname()[1]
        finally:
            process.terminate()
            process.wait(PATIENCE)


class Callers:
    """Each asks for one decision after another, and asks again under the same id until answered."""

    def __init__(self, port):
        self.port = port
        self.ids = itertools.count()
        self.answers = {}
        self.answered_by = []
        self.failures = 0
        self.done = threading.Event()

    def call(self, connection, number):
        inputs = {"card": f"c{number % CARDS}", "amount": 1}
        body = json.dumps({"id": str(number), "inputs": inputs})
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError, http.client.HTTPException):
                connection.request("POST", "/v1/decisions/pay", body)
                reply = connection.getresponse()
                text = reply.read()
                self.answered_by.append(reply.headers["Replica"])  # Refusals too.
                if reply.status == 200:
                    return json.loads(text)
                assert reply.status in (502, 503, 504), text
            connection.close()
            self.failures += 1
            time.sleep(0.05)
        raise AssertionError(f"{number} was never answered")

    def run(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as to:
            while not self.done.wait(0.02):
                number = next(self.ids)
                self.answers[str(number)] = self.call(to, number)
                if number % 10 == 0:  # As if the answer had been lost on its way.
                    assert self.call(to, number) == self.answers[str(number)]

    def shares_of_the_next(self, count):
        first = len(self.answered_by)
        wait_until(lambda: len(self.answered_by) >= first + count)
        counts = collections.Counter(self.answered_by[first : first + count])
        return [counts[f"replica-{n}"] / count for n in range(3)]
