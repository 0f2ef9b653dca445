"""The fuzz targets, briefly and with no instrumentation. `./run fuzz` is the real search."""

import contextlib
import random
import socket
import subprocess

import numpy as np
import pytest
from fuzz_seeds import found_by_fuzzing, write_seeds
from served_models import add_scale
from servers import json_request, raw_request

pytestmark = pytest.mark.sanitized


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return write_seeds(tmp_path_factory.mktemp("seeds"))


@pytest.mark.parametrize("target", ["engine", "model", "request", "rules", "table", "tokenizer"])
def test_mutants_are_taken_or_refused(tael, seeds, target):
    def replay(mutants, files):
        command = [tael.path.with_name("fuzz_replay"), target, str(mutants), *files]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=600
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return tuple(map(int, done.stdout.split()))

    assert replay(0, seeds[target]) == (len(seeds[target]), 0)
    taken, refused = replay(1000, seeds[target] + found_by_fuzzing(target))
    assert taken > 100 and refused > 100


def test_a_server_outlives_mutants_of_its_requests(serve, tmp_path):
    add_scale(tmp_path)
    server = serve(tmp_path)
    good = json_request(x=np.ones((1, 3), np.float32))
    options = {"parameters": {"priority": 1, "timeout": 10**7, "binary_data_output": True}}
    options["outputs"] = [{"name": "y", "parameters": {"classification": 2}}]
    bodies = [
        ("/v2/models/scale/versions/1/infer", good | options),
        ("/v2/models/scale/infer", {"rows": [{"x_0": 1, "x_1": "2", "x_2": None}]}),
        ("/v1/models/scale:predict", {"instances": [{"x": [1, 2, 3]}, {"x": [4, 5, 6]}]}),
        ("/predictions/scale", {"data": [[1, 2, 3]]}),
        ("/v2/repository/index", {"ready": True}),
    ]
    chance = random.Random(0)
    statuses = set()
    for _ in range(1500):
        request = bytearray(raw_request(*chance.choice(bodies)))
        for _ in range(chance.randint(1, 2)):  # In place, so that most keep their length right.
            request[chance.randrange(len(request))] = chance.choice(b'0189-.e"[]{},: \0\xff%\\')
        with server.connect() as connection, contextlib.suppress(ConnectionError):
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            statuses.add(connection.recv(4096)[9:12])
    assert {b"200", b"400", b"404"} <= statuses and b"500" not in statuses
    assert server.infer("scale", good).output() == [2, 2, 2]
