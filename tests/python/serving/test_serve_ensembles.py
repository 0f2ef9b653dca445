"""An ensemble and its members: shapes between them, names, and members that come and go."""

import numpy as np
import pytest
from served_models import add_scale, ensemble_config, step, tensor, write_config, write_onnx
from servers import json_request, wait_until

pytestmark = pytest.mark.sanitized

ROW = np.float32([1, 2, 3])
STEPS = [step("member", {"x": "a"}, {"y": "b"})]


def add_softmax(repository, is_batched):
    shape = "N, W" if is_batched else "W"
    text = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Softmax(x) }}"
    write_onnx(repository / "member/1/model.onnx", text)
    tensors = tensor("input", "x", "FP32", [-1]) + tensor("output", "y", "FP32", [-1])
    start = f'backend: "onnxruntime" max_batch_size: {8 * is_batched} '
    write_config(repository / "member", start + tensors)


def add_pipeline(repository, dims=(3,), is_batched=True, inputs=None, outputs=None):
    inputs = inputs or tensor("input", "a", "FP32", list(dims))
    config = ensemble_config(STEPS, inputs, outputs or tensor("output", "b", "FP32", list(dims)))
    write_config(repository / "pipeline", config.replace(": 8", f": {8 * is_batched}", 1))


def is_ready(server):
    return server.get("/v2/models/pipeline/ready").status == 200


@pytest.mark.parametrize("dims", [[-1], [3]])
@pytest.mark.parametrize("is_batched", [False, True])
def test_a_tensor_with_no_batch_is_one_row(serve, tmp_path, dims, is_batched):
    add_softmax(tmp_path, not is_batched)
    add_pipeline(tmp_path, dims, is_batched)
    given = ROW[None] if is_batched else ROW
    found = serve(tmp_path).client("http").run("pipeline", {"a": given}).as_numpy("b")
    assert found.shape == given.shape
    np.testing.assert_allclose(found, np.exp(given) / np.exp(given).sum(), rtol=1e-6)


def test_its_own_reshapes_are_followed(serve, tmp_path):
    add_softmax(tmp_path, True)
    square = "FP32", [2, 2], "reshape { shape: 4 }"
    add_pipeline(
        tmp_path, inputs=tensor("input", "a", *square), outputs=tensor("output", "b", *square)
    )
    given = np.zeros((2, 2, 2), np.float32)
    found = serve(tmp_path).client("http").run("pipeline", {"a": given}).as_numpy("b")
    assert found.tolist() == (given + 0.25).tolist()


def test_an_output_must_have_its_dims(serve, tmp_path):
    add_softmax(tmp_path, True)
    add_pipeline(tmp_path, outputs=tensor("output", "b", "FP32", [2]))
    assert "came out as" in serve(tmp_path).infer("pipeline", json_request(a=ROW[None])).error(400)


def test_it_has_its_members_labels(serve, tmp_path):
    add_scale(tmp_path, "member")
    config = tmp_path / "member/config.pbtxt"
    config.write_text(config.read_text().replace('"y"', '"y" label_filename: "labels.txt"'))
    (tmp_path / "member/labels.txt").write_text("low\nmiddle\nhigh\n")
    add_pipeline(tmp_path)
    top = {"outputs": [{"name": "b", "parameters": {"classification": 1}}]}
    reply = serve(tmp_path).infer("pipeline", json_request(a=ROW[None]) | top)
    assert reply.json()["outputs"][0]["data"] == ["6.000000:2:high"]


def test_it_is_ready_while_its_members_are_there(serve, tmp_path):
    add_scale(tmp_path, "member")
    repository = tmp_path / "repository"
    add_pipeline(repository)
    flags = ["--model-control-mode=poll", "--repository-poll-secs=0.05", "--exit-on-error=false"]
    server = serve(repository, *flags)
    assert not is_ready(server)
    (tmp_path / "member").rename(repository / "member")
    wait_until(lambda: is_ready(server))
    (repository / "member").rename(tmp_path / "member")
    wait_until(lambda: not is_ready(server))
    assert server.get("/v2/health/ready").status == 400
    assert "the step 'member'" in server.post("/v2/repository/index").json()[0]["reason"]


def test_loading_it_takes_a_members_new_files(serve, tmp_path):
    add_scale(tmp_path, "member")
    add_pipeline(tmp_path)
    server = serve(tmp_path, "--model-control-mode=explicit", "--load-model=pipeline")
    add_scale(tmp_path, "member", version=2, factor=5)
    server.client("http").load_model("pipeline")
    assert server.infer("pipeline", json_request(a=ROW[None])).output()[0] == 5


def test_a_member_may_not_keep_sequences(tael, tmp_path):
    text = "g (float[N, 3] x, float[N, 3] s) => (float[N, 3] y, float[N, 3] t) {\n"
    write_onnx(tmp_path / "member/1/model.onnx", text + "y = Add(x, s)\nt = Identity(y) }")
    state = 'state { input_name: "s" output_name: "t" data_type: TYPE_FP32 dims: 3 }'
    tensors = tensor("input", "x", "FP32", [3]) + tensor("output", "y", "FP32", [3])
    start = 'backend: "onnxruntime" max_batch_size: 8 '
    write_config(tmp_path / "member", f"{start} {tensors} sequence_batching {{ {state} }}")
    add_pipeline(tmp_path)
    assert "order of a sequence" in tael.refusal("serve", tmp_path, "--http-port", 0)
