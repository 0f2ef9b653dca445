"""The fuzz targets, briefly and with no instrumentation. `./run fuzz` is the real search."""

import contextlib
import json
import random
import shutil
import socket
import subprocess

import grpc
import numpy as np
import pytest
from decisions import replayed
from fuzz_seeds import found_by_fuzzing, write_seeds
from program import ROOT
from served_models import add_scale
from servers import json_request, raw_request
from tritonclient.grpc import service_pb2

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


def mutant(original, chance, alphabet=b'0189-.e"[]{},: \0\xff%\\'):
    changed = bytearray(original)
    for _ in range(chance.randint(1, 2)):  # In place, so that most keep their lengths right.
        changed[chance.randrange(len(changed))] = chance.choice(alphabet)
    return bytes(changed)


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
        request = mutant(raw_request(*chance.choice(bodies)), chance)
        with server.connect() as connection, contextlib.suppress(ConnectionError):
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            statuses.add(connection.recv(4096)[9:12])
    assert {b"200", b"400", b"404"} <= statuses and b"500" not in statuses
    assert server.infer("scale", good).output() == [2, 2, 2]


def test_a_server_outlives_mutants_of_grpc_messages(serve, tmp_path):
    add_scale(tmp_path)
    server = serve(tmp_path)
    tensor = {"name": "x", "datatype": "FP32", "shape": [1, 3]}
    output = {"name": "y", "parameters": {"classification": {"int64_param": 2}}}
    forms = [
        {"inputs": [tensor], "raw_input_contents": [bytes(12)], "outputs": [output]},
        {"inputs": [tensor | {"contents": {"fp32_contents": [1, 2, 3]}}], "model_version": "1"},
    ]
    messages = [service_pb2.ModelInferRequest(model_name="scale", **form) for form in forms]
    chance = random.Random(0)
    codes = set()
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        for _ in range(1500):
            message = mutant(chance.choice(messages).SerializeToString(), chance, range(256))
            codes.add(infer.future(message).code().name)
    assert codes == {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}


def test_mutants_of_a_decisions_request_are_refused_or_replay(tael, serve, tmp_path):
    server = serve(ROOT / "examples/fraud", "--state", tmp_path / "state")
    inputs = json.loads((ROOT / "examples/fraud/request.json").read_text())["inputs"]
    body = json.dumps({"inputs": inputs, "deadline_ms": 90000}).encode()
    chance = random.Random(0)
    statuses = [server.post("/v1/decisions/fraud", mutant(body, chance)).status for _ in range(800)]
    assert set(statuses) == {200, 400}
    assert replayed(tael, tmp_path / "state") == ["same"] * statuses.count(200)


@pytest.mark.parametrize("example", ["credit", "fraud", "advice"])
def test_mutants_of_a_decision_file_are_taken_or_refused(tael, tmp_path, example):
    folder = shutil.copytree(ROOT / "examples" / example, tmp_path / example)
    original = (folder / "decision.yaml").read_bytes()
    chance = random.Random(0)
    endings = set()
    for _ in range(100):
        (folder / "decision.yaml").write_bytes(mutant(original, chance, b"019-.[]{},:&* \n"))
        done = tael.attempt("decide", folder, folder / "request.json")
        assert done.returncode == 0 or str(folder) in done.stderr, done.stderr
        endings.add(done.returncode)
    assert endings == {0, 1}
