"""Fixtures for the tests that drive the built program as a user would."""

import http.server
import json
import os
import threading
from pathlib import Path

import pytest
from program import ROOT, Tael


@pytest.fixture(scope="session")
def tael():
    return Tael()


@pytest.fixture(scope="session")
def shared():
    """The folder of public models, cases and data, which is not part of the project."""
    folder = Path(os.environ.get("TAEL_SHARED", ROOT.parent / "shared"))
    if not folder.is_dir():
        pytest.skip(f"the reference data is not at {folder}; TAEL_SHARED names another place")
    return folder


@pytest.fixture(scope="session")
def gpu(tael):
    """Skips a test where the program finds no GPU."""
    done = tael.attempt("inspect", ROOT / "examples/credit/model.json", "--device", "cuda")
    if done.returncode != 0 and "--device cpu" in done.stderr:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr


@pytest.fixture
def serve(tael):
    """Starts servers that last for one test: serve(path, "--flag")."""
    from servers import Servers

    with Servers(tael.path) as servers:
        yield servers


@pytest.fixture
def redis(tmp_path):
    from decisions import Redis

    server = Redis(tmp_path / "redis")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    from postgres_server import PostgresServer

    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """A new database in a real PostgreSQL."""
    return postgres_server.new_database()


@pytest.fixture
def kafka(tael):
    from kafka_cluster import MockCluster

    if tael.sanitizer == "thread":
        pytest.skip("ThreadSanitizer crashes in the C11 threads that librdkafka starts")
    with MockCluster() as cluster:
        yield cluster


@pytest.fixture
def collector():
    """The URL of an OTLP collector on loopback, and the spans that it has been sent."""
    spans = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/v1/traces" and self.headers["Content-Type"] == "application/json":
                spans.extend(body["resourceSpans"][0]["scopeSpans"][0]["spans"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}", spans
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from browsers import chromium

    with chromium() as started:
        yield started
