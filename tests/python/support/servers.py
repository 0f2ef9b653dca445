"""Starts `tael serve` on free loopback ports, and talks to it."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import threading
import time
from typing import NamedTuple

import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

PATIENCE = 60  # Seconds. It bounds a hang, and is never what a test measures.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def error(self, status):
        assert self.status == status, self.body
        assert self.headers["Content-Type"] == "application/json"
        return self.json()["error"]

    def output(self, index=0):
        assert self.status == 200, self.body
        return self.json()["outputs"][index]["data"]


def read_reply(stream):
    """The next reply on a socket's file."""
    status = int(stream.readline().split()[1])
    headers = http.client.parse_headers(stream)
    return Reply(status, headers, stream.read(int(headers.get("Content-Length", 0))))


def json_request(**inputs):
    tensors = [
        {
            "name": name,
            "datatype": np_to_triton_dtype(values.dtype),
            "shape": list(values.shape),
            "data": values.ravel().tolist(),
        }
        for name, values in inputs.items()
    ]
    return {"inputs": tensors}


def raw_head(path, headers):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


def raw_request(path, body, headers=""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return raw_head(path, f"Content-Length: {len(body)}\r\n{headers}") + body


class Client:
    """Triton's own client, for either protocol, behind one way to call it."""

    def __init__(self, protocol, port, **options):
        self.protocol = protocol
        self.module = tritonclient.http if protocol == "http" else tritonclient.grpc
        self.triton = self.module.InferenceServerClient(f"127.0.0.1:{port}", **options)

    def __getattr__(self, name):
        return getattr(self.triton, name)

    def inputs(self, feeds):
        inputs = []
        for name, values in feeds.items():
            datatype = np_to_triton_dtype(values.dtype)
            inputs.append(self.module.InferInput(name, list(values.shape), datatype))
            inputs[-1].set_data_from_numpy(values)
        return inputs

    def run(self, model, feeds, **options):
        return self.triton.infer(model, self.inputs(feeds), **options)

    def as_json(self, call, *args):
        options = {} if self.protocol == "http" else {"as_json": True}
        return getattr(self.triton, call)(*args, **options)


class Server:
    def __init__(self, program, *args, env=None):
        port = [] if "--http-port" in args else ["--http-port", "0"]
        self.process = subprocess.Popen(
            [program, "serve", *map(str, args), *port],
            stderr=subprocess.PIPE,
            env=os.environ | (env or {}),
            text=True,
        )
        self.lines = []
        self.clients = []
        for line in self.process.stderr:
            self.lines.append(line)
            if re.search(r'(info |"event":")serving', line):
                break
        else:
            raise AssertionError(f"it exited with {self.process.wait()}: {self.log}")
        self.reader = threading.Thread(target=lambda: self.lines.extend(self.process.stderr))
        self.reader.start()
        found = re.findall(r"listening\W+protocol\W+(\w+)\W+address\W+[\d.]+:(\d+)", self.log)
        self.ports = {protocol: int(port) for protocol, port in found}

    @property
    def log(self):
        return "".join(self.lines)

    def stop(self):
        """Stops it, and checks that it ended well."""
        for client in self.clients:
            client.close()
        self.clients.clear()
        if self.process.poll() is None and "draining" not in self.log:
            self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.reader.join()
            self.process.stderr.close()
        assert self.process.returncode == 0, self.log

    def client(self, protocol, **options):
        self.clients.append(Client(protocol, self.ports[protocol], **options))
        return self.clients[-1]

    def connect(self, protocol="http"):
        return socket.create_connection(("127.0.0.1", self.ports[protocol]), PATIENCE)

    def agent_check(self):
        with self.connect("agent") as connection, connection.makefile("rb") as stream:
            return stream.read()

    def exchange(self, request):
        """Sends bytes as they are, and reads one reply."""
        with self.connect() as connection, connection.makefile("rb") as stream:
            connection.sendall(request)
            return read_reply(stream)

    def request(self, method, path, body=None, headers=None, protocol="http"):
        connection = http.client.HTTPConnection("127.0.0.1", self.ports[protocol], PATIENCE)
        try:
            body = body if isinstance(body, bytes | str | None) else json.dumps(body)
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def infer(self, model, body, **options):
        return self.post(f"/v2/models/{model}/infer", body, **options)

    def batches(self, model):
        """How many batches of each size the model has run."""
        stats = self.get(f"/v2/models/{model}/stats").json()["model_stats"][0]["batch_stats"]
        return {entry["batch_size"]: entry["compute_infer"]["count"] for entry in stats}

    def metrics(self, **options):
        lines = self.get("/metrics", protocol="metrics", **options).body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {series: float(value) for series, value in samples}

    def queued(self, model):
        return self.metrics()[f'nv_inference_pending_request_count{{model="{model}",version="1"}}']

    def resident_bytes(self):
        return self.metrics()["process_resident_memory_bytes"]


class Servers:
    """Starts servers, and stops those that are left: serve(path, "--flag")."""

    def __init__(self, program):
        self.program = program
        self.started = []

    def __call__(self, *args, **options):
        self.started.append(Server(self.program, *args, **options))
        return self.started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        while self.started:
            try:
                self.started.pop().stop()
            except BaseException:
                self.__exit__()
                raise
