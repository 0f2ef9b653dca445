"""A GPU that dies, fills up or refuses, played by the driver of tests/stand_in_gpu."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
from decisions import ask, make_folder, post, records
from program import ROOT
from served_models import rows, write_config, write_onnx, write_scale
from servers import PATIENCE, json_request, wait_until

# Values of CUresult.
OUT_OF_MEMORY, ECC_UNCORRECTABLE, ILLEGAL_ADDRESS, OUT_OF_RESOURCES = 2, 214, 700, 701

ON_GPU = ["--device=cuda", "--threads=1"]
ONE_ROW = json_request(x=rows(1))


class StandIn:
    def __init__(self, library, folder, kernels):
        self.folder = folder
        folder.mkdir()
        self.env = {
            "LD_LIBRARY_PATH": f"{library}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":"),
            "STAND_IN_GPU": str(folder),
            "TAEL_KERNEL_CACHE": str(kernels),
            "CUDA_CACHE_DISABLE": "1",
        }

    def set(self, **settings):
        for name, value in settings.items():
            (self.folder / name).write_text(str(value))


@pytest.fixture
def stand_in(tael, tmp_path, tmp_path_factory):
    library = tael.path.parents[1] / "stand_in_gpu"
    if not (library / "libcuda.so.1").exists():
        pytest.skip("this build has no CUDA toolkit, or has not made the target stand_in_gpu")
    return StandIn(library, tmp_path / "gpu", tmp_path_factory.getbasetemp() / "kernels")


def add_scale_on(repository, name, kind):
    write_scale(repository / name / "1/model.onnx")
    config = f'backend: "onnxruntime" max_batch_size: 1 instance_group [{{kind: KIND_{kind}}}]'
    write_config(repository / name, config)
    return repository


def health_of(server):
    paths = ["/v2/health/live", "/", "/v2/health/ready", "/ping", "/v2/models/scale/ready"]
    client = server.client("grpc")
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        serving = channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
    return {
        *(server.get(path).status == 200 for path in paths),
        server.get("/v1/models/scale").json()["ready"],
        client.is_server_live(),
        client.is_server_ready(),
        client.is_model_ready("scale"),
        serving,
        server.agent_check() != b"0%\n",
        server.metrics()["tael_live"] == 1,
    }


@pytest.mark.parametrize("fault", [ECC_UNCORRECTABLE, ILLEGAL_ADDRESS])
def test_a_dead_gpu_fails_every_health_check(serve, stand_in, tmp_path, fault):
    add_scale_on(tmp_path / "models", "scale", "GPU")
    models = add_scale_on(tmp_path / "models", "other", "CPU")
    flags = ["--threads=1", "--agent-port=0", "--strict-readiness=false"]
    server = serve(models, *flags, env=stand_in.env)
    assert server.infer("scale", ONE_ROW).status == 200

    stand_in.set(fault=OUT_OF_RESOURCES)  # The driver recovers from this one.
    assert "started again" not in server.infer("scale", ONE_ROW).error(503)
    assert health_of(server) == {True}

    stand_in.set(fault=fault)
    for _ in range(2):
        assert "started again" in server.infer("scale", ONE_ROW).error(503)
    assert health_of(server) == {False}
    assert server.get("/v2/models/other/ready").status == 200
    assert server.infer("other", ONE_ROW).status == 200
    assert wait_until(lambda: server.log.count("failing the liveness check")) == 1


def test_a_decision_that_meets_a_failing_gpu_can_be_sent_again(serve, tael, stand_in, tmp_path):
    folder = make_folder(
        tmp_path / "pay",
        """
        inputs: {card: string, x: number}
        features:
          seen: {count: payments, by: card, window: 1h}
        models: {risk: model.onnx}
        rules: [{when: risk.score > 0.5, then: review}]
        otherwise: approve
        outputs: {seen: seen}
        service: {on_model_error: review}
        """,
    )
    write_onnx(folder / "model.onnx", "g (float[N, 1] x) => (float[N, 1] y) {y = Neg(x)}")
    server = serve(folder, *ON_GPU, "--state", tmp_path / "state", env=stand_in.env)
    assert ask(server, "1", card="a", x=1)["outputs"]["seen"] == 1

    stand_in.set(fault=OUT_OF_MEMORY)
    assert "out of memory" in post(server, "2", card="a", x=1).error(503)
    stand_in.set(fault=0)
    answer = ask(server, "2", card="a", x=1)
    assert (answer["outcome"], answer["outputs"]["seen"]) == ("approve", 2)

    stand_in.set(fault=ECC_UNCORRECTABLE)
    assert "started again" in post(server, "3", card="a", x=1).error(503)
    assert server.get("/v2/health/live").status == 400
    assert [record["id"] for record in records(tael, tmp_path / "state")] == ["1", "2"]


def test_a_stream_survives_a_gpu_that_fails_between_ticks(serve, stand_in, tmp_path):
    folder = tmp_path / "models/book"
    (folder / "1").mkdir(parents=True)
    shutil.copy(ROOT / "examples/trading/model.onnx", folder / "1")
    window = 'parameters {key: "stream_window" value {string_value: "4"}}'
    write_config(folder, f'backend: "onnxruntime" sequence_batching {{}} {window}')
    server = serve(folder.parent, *ON_GPU, env=stand_in.env)

    def tick(sequence, start):
        request = json_request(book=np.zeros((1, 1, 21), "f4"))
        request["parameters"] = {"sequence_id": sequence, "sequence_start": start}
        return server.infer("book", request)

    assert tick(1, True).status == 200
    stand_in.set(fault=OUT_OF_MEMORY)
    assert [tick(1, False).status, tick(2, True).status, tick(2, False).status] == [503] * 3
    stand_in.set(fault=0)
    assert [tick(1, False).status, tick(2, False).status] == [200, 200]


def test_a_call_too_large_for_the_gpu_fails_alone(serve, stand_in, tmp_path):
    text = "g (float[N, L] x) => (float[N, L] y) {y = Softmax(x)}"
    stand_in.set(memory=1 << 20)
    write_onnx(tmp_path / "models/soft/1/model.onnx", text)
    write_config(tmp_path / "models/soft", 'backend: "onnxruntime" max_batch_size: 0')
    server = serve(tmp_path / "models", *ON_GPU, env=stand_in.env)
    client = server.client("http")

    def run(count, length):
        return client.run("soft", {"x": np.zeros((count, length), "f4")}).as_numpy("y").shape

    assert run(1, 8) == (1, 8)
    with pytest.raises(Exception, match=r"\[503\].*cannot allocate"):
        run(1, 400_000)
    assert run(1, 8) == (1, 8)
    # Each of these fits, though room for the rows of one and the length of the other would not.
    assert run(64, 8) == (64, 8) and run(1, 16_000) == (1, 16_000) and run(64, 8) == (64, 8)
    assert server.get("/v2/health/ready").status == 200


def in_python(tael, stand_in, program):
    env = os.environ | stand_in.env | {"PYTHONPATH": str(tael.path.parents[1] / "python")}
    command = [sys.executable, "-c", f"import numpy, tael\n{program}"]
    return subprocess.check_output(command, env=env, text=True, timeout=PATIENCE).splitlines()


@pytest.mark.parametrize(
    ("launch", "outcome"),
    [(OUT_OF_RESOURCES, "[[0. 0. 0.]]"), (0, "a resident kernel ended without an answer")],
)
def test_no_call_waits_for_a_resident_kernel_that_is_not_there(
    tael, stand_in, tmp_path, launch, outcome
):
    stand_in.set(resident=launch)
    model = write_scale(tmp_path / "scale.onnx")
    assert (
        "resident" in tael("inspect", model, "--device=cuda", "--resident", env=stand_in.env).stdout
    )
    program = f"""
model = tael.load({str(model)!r}, device="cuda", resident=True)
for _ in range(3):
    try:
        print(model.run({{"x": numpy.ones((1, 3), "f4")}})["y"])
    except tael.Error as error:
        print(error)
"""
    assert in_python(tael, stand_in, program) == [outcome] * 3


def test_a_long_call_sleeps(serve, stand_in, tmp_path):
    server = serve(add_scale_on(tmp_path / "models", "scale", "GPU"), env=stand_in.env)

    def worker_states():
        tasks = Path(f"/proc/{server.process.pid}/task").glob("*/stat")
        return {task.read_text().split()[2] for task in tasks if "tael-worker" in task.read_text()}

    stand_in.set(milliseconds=1500)
    client = server.client("http")
    call = client.async_infer("scale", client.inputs({"x": rows(1)}))
    looks = []
    for _ in range(20):
        time.sleep(0.05)
        looks.append(worker_states())
    assert call.get_result().as_numpy("y").shape == (1, 3)
    assert {"S"} in looks[10:]  # A thread that spins is always R, even while it waits for a core.


def test_auto_takes_the_cpu_if_nvrtc_does_not_know_the_gpu(tael, serve, stand_in, tmp_path):
    model = write_scale(tmp_path / "scale.onnx")
    stand_in.set(architecture=990)
    refusal = tael.refusal("inspect", model, "--device=cuda", env=stand_in.env)
    assert "cannot compile for this GPU (sm_990)" in refusal
    twice = (2 * rows(1)).ravel()
    server = serve(model, "--device=auto", env=stand_in.env)
    assert np.array_equal(np.float32(server.infer("scale", ONE_ROW).output()), twice)


def test_a_gpu_that_was_dead_from_the_start_is_no_loss_to_auto(serve, stand_in, tmp_path):
    stand_in.set(fault=ECC_UNCORRECTABLE)
    server = serve(write_scale(tmp_path / "scale.onnx"), "--device=auto", env=stand_in.env)
    assert any(server.infer("scale", ONE_ROW).output())
    assert server.get("/v2/health/live").status == 200
