"""Triton's repositories, through Triton's own clients, over HTTP and gRPC."""

import os
import queue
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import libraries
import numpy as np
import pytest
import tritonclient.utils.shared_memory as shared_memory
import xgboost
from google.protobuf import descriptor_pb2
from program import ROOT
from served_models import (
    add_scale,
    ensemble_config,
    parameters,
    rows,
    step,
    tensor,
    train_lightgbm,
    train_xgboost,
    training_table,
    write_config,
    write_lookup,
    write_onnx,
    write_scale,
)
from servers import PATIENCE, Servers, json_request
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.sanitized

X = training_table()[0][:16]
FIL_MODELS = {
    # name: (classes, objective, outputs, parameters)
    "proba": (2, None, 1, {"is_classifier": "true", "predict_proba": "true"}),
    "both": (2, None, 2, {"output_class": "true", "predict_proba": "true", "algo": "NAIVE"}),
    "label": (2, None, 1, {"is_classifier": "true", "threshold": "0.3"}),
    "amount": (2, "reg:squarederror", 1, {"is_classifier": "false"}),
    "class": (3, "multi:softprob", 1, {"is_classifier": "true"}),
    "softmax": (3, "multi:softmax", 3, {"is_classifier": "true", "predict_proba": "true"}),
}


def shap_output(*dims):
    return tensor("output", "treeshap_output", "FP32", list(dims))


def fil_config(outputs, values, more=""):
    return (
        'backend: "fil" max_batch_size: 64 dynamic_batching {}\n'
        + tensor("input", "input__0", "FP32", [5])
        + tensor("output", "output__0", "FP32", [outputs])
        + parameters(values)
        + more
    )


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return tmp_path_factory.mktemp("repository")


@pytest.fixture(scope="module")
def boosters(repository):
    trained = {"lgb": train_lightgbm(repository / "lgb/1/model.txt")}
    values = {"model_type": "lightgbm", "is_classifier": "true", "predict_proba": "true"}
    write_config(repository / "lgb", fil_config(1, values))
    for name, (classes, objective, outputs, values) in FIL_MODELS.items():
        trained[name] = train_xgboost(repository / name / "1/xgboost.ubj", classes, objective)
        write_config(repository / name, fil_config(outputs, values | {"model_type": "xgboost_ubj"}))
    for name, source, config in [
        (
            "shap",
            "lgb",
            shap_output(6) + fil_config(1, {"model_type": "lightgbm", "is_classifier": "false"}),
        ),
        (
            "shaps",
            "class",
            fil_config(
                1, {"model_type": "xgboost_ubj", "is_classifier": "true"}, shap_output(3, 6)
            ),
        ),
    ]:
        shutil.copytree(repository / source, repository / name)
        write_config(repository / name, config)
    return trained


@pytest.fixture(scope="module")
def server(tael, repository, boosters):
    warmup = """model_warmup [{ name: "w" batch_size: 2 count: 2 inputs { key: "x"
        value { data_type: TYPE_FP32 dims: [3] input_data_file: "row" } } }]"""
    for version in (2, 9, 10):
        policy = (
            "version_policy: <latest: <num_versions: 2>>; optimization { cuda { graphs: True } }"
        )
        add_scale(
            repository, config=f"{policy} # A comment.\n{warmup}", version=version, factor=version
        )
    (repository / "scale/warmup").mkdir()
    (repository / "scale/warmup/row").write_bytes(bytes(12))
    write_scale(repository / "scale/011/model.onnx")
    add_scale(repository, "held", "dynamic_batching { max_queue_delay_microseconds: 2000 }")

    write_scale(repository / "ranked/1/model.onnx")
    labelled = tensor("output", "y", "FP32", [3], 'label_filename: "labels.txt"')
    write_config(repository / "ranked", "max_batch_size: 4 " + labelled)
    (repository / "ranked/labels.txt").write_bytes(b"low\r\nmid\r\nhigh\r\n")
    write_lookup(repository / "lookup/1/model.onnx")  # It has no configuration.

    plan = repository / "plan/1/model.plan"
    plan.parent.mkdir(parents=True)
    tael("build", repository / "held/1/model.onnx", "-o", plan)
    config = (repository / "held/config.pbtxt").read_text()
    write_config(
        repository / "plan", config.replace('backend: "onnxruntime"', 'platform: "tensorrt_plan"')
    )

    write_onnx(
        repository / "mean/1/model.onnx",
        "mean (float[N, 1] p, float[N, 1] q) => (float[N, 1] m) { s = Add(p, q) m = Mul(s, half) }",
        half=np.float32(0.5),
    )
    blend = [
        step("mean", {"p": "first", "q": "second"}, {"m": "risk"}),
        step("proba", {"input__0": "applicant"}, {"output__0": "first"}),
        step("lgb", {"input__0": "applicant"}, {"output__0": "second"}),
    ]
    ends = tensor("input", "applicant", "FP32", [5]), tensor("output", "risk", "FP32", [1])
    write_config(repository / "blend", ensemble_config(blend, *ends))
    twice = [step("held", {"x": "a"}, {"y": "mid"}), step("plan", {"x": "mid"}, {"y": "b"})]
    write_config(repository / "twice", ensemble_config(twice))
    nested = [step("twice", {"a": "a"}, {"b": "mid"}), step("twice", {"a": "mid"}, {"b": "b"})]
    write_config(repository / "nested", ensemble_config(nested))
    with Servers(tael.path) as serve:
        yield serve(
            f"--model-repository={repository}",
            "--strict-model-config=false",
            "--backend-config=onnxruntime,x=1",
            "--threads=2",
        )


@pytest.fixture(params=["http", "grpc"])
def client(request, server):
    return server.client(request.param)


@pytest.fixture
def stub(server):
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def test_health_metadata_and_configuration(server, client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("scale", "9") and not client.is_model_ready("scale", "2")
    assert client.as_json("get_server_metadata")["name"] == "tael"
    metadata = client.as_json("get_model_metadata", "scale")
    assert (metadata["versions"], metadata["platform"]) == (["9", "10"], "onnxruntime_onnx")
    assert [int(n) for n in metadata["inputs"][0]["shape"]] == [-1, 3]

    config = client.as_json("get_model_config", "blend")
    config = config.get("config", config)
    assert config["input"][0]["data_type"] == "TYPE_FP32" and "dynamic_batching" not in config
    assert config["ensemble_scheduling"]["step"][0]["input_map"] == {"p": "first", "q": "second"}
    for ignored in ("setting=optimization", "setting=parameters.algo", "flag=--backend-config"):
        assert ignored in server.log


def test_configuration_json_is_what_perf_analyzer_reads(server):
    config = server.get("/v2/models/both/config").json()
    assert config["input"][0]["dims"] == [5] and config["input"][0]["optional"] is False
    assert config["dynamic_batching"]["max_queue_delay_microseconds"] == 0
    assert config["parameters"]["predict_proba"] == {"string_value": "true"}
    assert not {"sequence_batching", "response_cache", "model_transaction_policy"} & config.keys()


def test_versions(client):
    x = rows(2)
    np.testing.assert_array_equal(client.run("scale", {"x": x}).as_numpy("y"), 10 * x)
    result = client.run("scale", {"x": x}, model_version="9")
    np.testing.assert_array_equal(result.as_numpy("y"), 9 * x)


def test_auto_completion_shows_a_vector_as_a_column(client):
    result = client.run("lookup", {"index": np.array([[1], [4]])})
    assert result.as_numpy("y").tolist() == [[10], [40]]


@pytest.mark.parametrize(
    ("model", "feeds", "message", "statuses"),
    [
        ("absent", {"x": rows(1)}, "Request for unknown model", ("404", "NOT_FOUND")),
        ("scale", {"x": rows(9)}, "batch-size must be <= 8", ("400", "INVALID_ARGUMENT")),
        ("scale", {"x": rows(1, 4)}, "unexpected shape for input", ("400", "INVALID_ARGUMENT")),
        ("lgb", {"input__0": X.astype("f8")}, "expects 'FP32'", ("400", "INVALID_ARGUMENT")),
        ("lookup", {"index": np.array([[1], [9]])}, "row 1 ", ("400", "INVALID_ARGUMENT")),
    ],
)
def test_errors(client, model, feeds, message, statuses):
    with pytest.raises(InferenceServerException, match=message) as raised:
        client.run(model, feeds)
    assert raised.value.status().endswith(statuses)


def test_fil(client, boosters):
    def run(name):
        return client.run(name, {"input__0": X}).as_numpy("output__0")

    def close(name, expected):
        np.testing.assert_allclose(run(name), np.float32(expected), atol=3e-7, rtol=0, strict=True)

    p = boosters["proba"].inplace_predict(X)
    close("proba", p)
    close("both", np.stack([1 - p, p], axis=1))
    close("label", p > 0.3)
    close("amount", boosters["amount"].inplace_predict(X))
    close("lgb", boosters["lgb"].predict(X))
    close("class", boosters["class"].inplace_predict(X).argmax(axis=1))
    odds = np.exp(boosters["softmax"].inplace_predict(X, predict_type="margin"))
    close("softmax", odds / odds.sum(axis=1, keepdims=True))
    assert client.run("proba", {"input__0": X[:1]}).as_numpy("output__0").shape == (1,)


def test_fil_gives_the_libraries_attributions(client, boosters):
    reply = client.run("shap", {"input__0": X})
    expected = np.float32(boosters["lgb"].predict(X, pred_contrib=True))
    np.testing.assert_allclose(reply.as_numpy("treeshap_output"), expected, atol=1e-6, strict=True)
    np.testing.assert_allclose(reply.as_numpy("output__0"), boosters["lgb"].predict(X), atol=3e-7)
    expected = boosters["class"].predict(xgboost.DMatrix(X), pred_contribs=True)
    actual = client.run("shaps", {"input__0": X}).as_numpy("treeshap_output")
    np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


def test_ensembles(client, boosters):
    expected = (boosters["proba"].inplace_predict(X[:8]) + boosters["lgb"].predict(X[:8])) / 2
    risk = client.run("blend", {"applicant": X[:8]}).as_numpy("risk")
    np.testing.assert_allclose(risk, expected[:, None], atol=3e-7, rtol=0)
    np.testing.assert_array_equal(client.run("nested", {"a": rows(3)}).as_numpy("b"), 16 * rows(3))


def test_an_ensemble_under_many_callers(server):
    def call(seed):
        x = rows(1 + seed % 4, seed=seed)
        return np.float32(server.infer("nested", json_request(a=x)).output()), 16 * x.ravel()

    with ThreadPoolExecutor(8) as pool:
        for actual, expected in pool.map(call, range(64)):
            np.testing.assert_array_equal(actual, expected)


def test_classification(client):
    outputs = [client.module.InferRequestedOutput("y", class_count=2)]
    result = client.run("ranked", {"x": np.float32([[1, 0, 3], [2, 2, -1]])}, outputs=outputs)
    assert result.as_numpy("y").tolist() == [
        [b"6.000000:2:high", b"2.000000:0:low"],
        [b"4.000000:0:low", b"4.000000:1:mid"],
    ]


def test_statistics(client):
    def counts():
        (stats,) = client.as_json("get_inference_statistics", "scale", "9")["model_stats"]
        assert len(stats["inference_stats"]) == 8
        found = [stats.get(name) for name in ("inference_count", "execution_count")]
        found += [stats["inference_stats"][name].get("count") for name in ("success", "fail")]
        return np.array([int(number or 0) for number in found])

    before = counts()
    client.run("scale", {"x": rows(5)}, model_version="9")
    with pytest.raises(InferenceServerException):
        client.run("scale", {"w": rows(5)}, model_version="9")
    assert (counts() - before).tolist() == [5, 1, 1, 1]
    assert len(client.as_json("get_inference_statistics")["model_stats"]) > 10


def test_system_shared_memory(client):
    key = f"/tael-test-{os.getpid()}"
    region = shared_memory.create_shared_memory_region("io", key, 64)
    try:
        client.unregister_system_shared_memory()
        client.unregister_cuda_shared_memory()
        client.register_system_shared_memory("io", key, 64)
        assert key in str(client.get_system_shared_memory_status())
        for name, size, message in [("io", 64, "already"), ("big", 65, "do not lie within")]:
            with pytest.raises(InferenceServerException, match=message):
                client.register_system_shared_memory(name, key, size)
        with pytest.raises(InferenceServerException, match="must name a shared memory object"):
            client.register_system_shared_memory("path", "/a/b", 1)

        def run(input_offset=0, output_size=24):
            x = client.module.InferInput("x", [2, 3], "FP32")
            x.set_shared_memory("io", 24, input_offset)
            y = client.module.InferRequestedOutput("y")
            y.set_shared_memory("io", output_size, 32)
            client.infer("scale", [x], outputs=[y])

        shared_memory.set_shared_memory_region(region, [rows(2)])
        run()
        result = shared_memory.get_contents_as_numpy(region, np.float32, [2, 3], 32).copy()
        np.testing.assert_array_equal(result, 10 * rows(2))
        with pytest.raises(InferenceServerException, match="do not lie within"):
            run(input_offset=41)
        with pytest.raises(InferenceServerException, match="at least 24 bytes"):
            run(output_size=20)
        os.truncate(f"/dev/shm{key}", 0)
        with pytest.raises(InferenceServerException, match="has shrunk"):
            run()
        client.unregister_system_shared_memory("io")
        with pytest.raises(InferenceServerException, match="Unable to find"):
            run()
    finally:
        shared_memory.destroy_shared_memory_region(region)


def test_extensions_that_are_missing_are_named(client):
    with pytest.raises(InferenceServerException, match="logging extension"):
        client.get_log_settings()
    with pytest.raises(InferenceServerException, match="--model-control-mode explicit"):
        client.load_model("scale")


def test_a_grpc_stream_answers_in_order_and_outlives_a_bad_request(server):
    client = server.client("grpc")
    replies = queue.Queue()
    client.start_stream(lambda result, error: replies.put(error or result))
    for n in range(600):
        model = "absent" if n == 5 else "held" if n % 100 == 0 else "plan"
        inputs = client.inputs({"x": np.full((1, 3), n, np.float32)})
        client.async_stream_infer(
            model, inputs, request_id=str(n), enable_empty_final_response=True
        )
    for n in range(600):
        reply = replies.get(timeout=PATIENCE)
        if n == 5:
            assert "unknown model" in str(reply)
            continue
        assert reply.get_response().id == str(n) and reply.as_numpy("y")[0, 0] == 2 * n
        assert reply.get_response().parameters["triton_final_response"].bool_param
    client.stop_stream()
    assert replies.empty()


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_grpc_messages_larger_than_the_window(server, compression):
    index = np.random.default_rng(0).integers(5, size=(700_000, 1))
    result = server.client("grpc").run(
        "lookup", {"index": index}, compression_algorithm=compression
    )
    np.testing.assert_array_equal(result.as_numpy("y"), 10 * index)


def test_many_grpc_calls_share_a_connection(server):
    client = server.client("grpc")
    with ThreadPoolExecutor(16) as pool:
        results = pool.map(lambda n: client.run("held", {"x": rows(1, seed=n)}), range(200))
        for n, result in enumerate(results):
            np.testing.assert_array_equal(result.as_numpy("y"), 2 * rows(1, seed=n))


def test_grpc_typed_contents(stub):
    request = service_pb2.ModelInferRequest(model_name="plan", id="7")
    request.inputs.add(name="x", datatype="FP32", shape=[1, 3]).contents.fp32_contents[:] = [
        1,
        2,
        3,
    ]
    reply = stub.ModelInfer(request)
    assert reply.id == "7" and np.frombuffer(reply.raw_output_contents[0], "f4").tolist() == [
        2,
        4,
        6,
    ]
    request.raw_input_contents.append(bytes(12))
    with pytest.raises(grpc.RpcError, match="must not be mixed"):
        stub.ModelInfer(request)


def test_grpc_health_and_strange_calls(server):
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
        infer = "/inference.GRPCInferenceService/ModelInfer"
        for call, code in [
            (lambda: channel.unary_unary("/no.Such/Method")(b""), "UNIMPLEMENTED"),
            (lambda: channel.unary_unary(infer)(b"\xff\xff"), "INVALID_ARGUMENT"),
            (lambda: channel.stream_unary(infer)(iter([])), "INVALID_ARGUMENT"),
        ]:
            with pytest.raises(grpc.RpcError, match=code):
                call()
    with server.connect("grpc") as connection, connection.makefile("rb") as stream:
        connection.sendall(b"GET /v2/health/live HTTP/1.1\r\n\r\n")
        assert not stream.read().startswith(b"HTTP")


def test_the_schema_of_config_pbtxt_has_all_of_the_clients_fields(tmp_path):
    proto = "serving/config/model_config.proto"
    subprocess.run(["protoc", "-I", ROOT / "src", "-o", tmp_path / "set", proto], check=True)
    (file,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    pool = type(model_config_pb2.DESCRIPTOR.pool)()
    pool.Add(file)

    def compare(theirs, ours):
        for field in theirs.fields:
            own = ours.fields_by_name[field.name]
            assert (own.number, own.type) == (field.number, field.type), field.full_name
            if field.message_type:
                compare(field.message_type, own.message_type)
            if field.enum_type:
                numbers = [{v.name: v.number for v in f.enum_type.values} for f in (field, own)]
                assert numbers[0] == numbers[1]

    compare(
        model_config_pb2.ModelConfig.DESCRIPTOR, pool.FindMessageTypeByName("tael.wire.ModelConfig")
    )


SCALE = tensor("input", "x", "FP32", [3]) + tensor("output", "y", "FP32", [3])
ONNX = '\nbackend: "onnxruntime"'
BATCHED = "max_batch_size: 8 " + SCALE
BAD_WARMUP = (
    'model_warmup { inputs { key: "x" value { data_type: TYPE_FP32 dims: 4 zero_data: true } } }'
)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("\nmax_batch: 8", 'line 2, column 10: .* no field named "max_batch"'),
        ('name: "other"', "must equal that of the model's folder"),
        ('backend: "python"', "does not run the backend 'python'. To migrate"),
        ('platform: "tensorrt_plan"', "not a Tael engine.* tael build model.onnx -o"),
        ("sequence_batching { control_input [{ name: 'START' }] }", "needs one control"),
        (
            fil_config(1, {"model_type": "xgboost_json", "is_classifier": "true"}, shap_output(5)),
            r"\[ 6 \]: each feature",
        ),
        (fil_config(1, {"model_type": "sklearn"}), "'sklearn' is not"),
        (fil_config(1, {"model_type": "xgboost_json"}), "needs the parameter 'is_classifier'"),
        (fil_config(3, {"model_type": "xgboost_json", "is_classifier": "true"}), r"dims: \[ 1 \]"),
        (
            fil_config(
                1, {"model_type": "xgboost_json", "is_classifier": "true", "threshold": "nan"}
            ),
            "'threshold' must be a number",
        ),
        ('default_model_filename: "../../member/1/model.onnx"', "not a path"),
        (SCALE, r"makes it float32 \[3\], but the model has float32 \[batch, 3\]"),
        (BATCHED.replace("FP32", "INT32", 1), "makes it int32"),
        (BATCHED.replace('"x"', '"w"'), "the model has the input 'x'"),
        (BATCHED.replace('"y"', '"z"'), "'z'"),
        (BATCHED + "dynamic_batching { preferred_batch_size: 9 }", "from 1 to max_batch_size"),
        (BATCHED + "dynamic_batching { priority_levels: 2 }", "default_priority_level"),
        (BATCHED + "instance_group { kind: KIND_GPU }", "--device cpu serves it"),
        (BATCHED + "version_policy { specific { versions: 3 } }", "has no version"),
        (BATCHED + BAD_WARMUP, "model_warmup '': unexpected shape"),
        (BATCHED + parameters({"memory_limit": "16"}), "does not fit in its memory limit"),
        (ensemble_config([step("model", {"a": "a"}, {"b": "b"})]), "would call itself"),
        (ensemble_config([step("absent", {"x": "a"}, {"y": "b"})]), "no such model"),
        (ensemble_config([step("member", {"x": "b"}, {"y": "b"})]), "waits for the tensor 'b'"),
        (ensemble_config([step("member", {"x": "a"}, {"y": "b"})] * 2), "another source"),
        (ensemble_config([step("member", {"x": "a"}, {"y": "c"})]), "no step gives the output"),
    ],
    ids=lambda value: "" if ":" in value[:30] or "{" in value else value,
)
def test_a_configuration_is_refused_with_its_reason(refuser, config, message):
    server, folder = refuser
    write_config(folder, config if "backend" in config or "platform" in config else config + ONNX)
    with pytest.raises(InferenceServerException, match=message) as raised:
        server.client("grpc").load_model("model")
    assert "failed to load 'model'" in raised.value.message()


@pytest.fixture(scope="module")
def refuser(tael, tmp_path_factory):
    repository = tmp_path_factory.mktemp("refused")
    add_scale(repository, "member")
    model = write_scale(repository / "model/1/model.onnx")
    shutil.copy(model, model.with_suffix(".plan"))
    train_xgboost(model.with_name("xgboost.json"))
    with Servers(tael.path) as serve:
        options = {"env": {"CUDA_VISIBLE_DEVICES": ""}}
        yield serve(repository, "--model-control-mode=explicit", **options), repository / "model"


def test_a_plans_int32_stands_for_the_int64_of_its_onnx_file(serve, tael, tmp_path):
    text = "m (int64[N, 1] ids) => (int64[N, 1] squares) { squares = Mul(ids, ids) }"
    plan = tmp_path / "models/m/1/model.plan"
    plan.parent.mkdir(parents=True)
    tael("build", write_onnx(tmp_path / "m.onnx", text), "-o", plan)
    ends = tensor("input", "ids", "INT32", [1]) + tensor("output", "squares", "INT32", [1])
    write_config(plan.parents[1], 'platform: "tensorrt_plan" max_batch_size: 4 ' + ends)
    client = serve(tmp_path / "models").client("grpc")
    squares = client.run("m", {"ids": np.int32([[-3], [40_000]])}).as_numpy("squares")
    np.testing.assert_array_equal(squares, np.int32([[9], [1_600_000_000]]), strict=True)
    with pytest.raises(InferenceServerException, match="2500000000 does not fit"):
        client.run("m", {"ids": np.int32([[50_000]])})


@pytest.mark.long
def test_kserves_own_clients(server):
    folder = libraries.install(["kserve==0.21.0"])
    libraries.run_script(
        [folder], "kserve_calls.py", *(str(server.ports[p]) for p in ("http", "grpc"))
    )


def test_repositories_that_other_projects_wrote(serve, shared, tmp_path):
    theirs = shared / "public-models"
    shutil.copytree(theirs / "triton-server/simple", tmp_path / "simple")
    shutil.copytree(theirs / "triton-server/addsub_ensemble", tmp_path / "addsub")
    write_onnx(
        tmp_path / "composing_model/1/model.onnx",
        """m (int32[16] INPUT0, int32[16] INPUT1) => (int32[16] OUTPUT0, int32[16] OUTPUT1)
        { OUTPUT0 = Add(INPUT0, INPUT1) OUTPUT1 = Sub(INPUT0, INPUT1) }""",
    )
    client = serve(tmp_path).client("grpc")
    a, b = np.arange(32, dtype=np.int32).reshape(2, 1, 16)
    for model, feeds in [("simple", (a, b)), ("addsub", (a[0], b[0]))]:
        result = client.run(model, dict(zip(["INPUT0", "INPUT1"], feeds, strict=True)))
        np.testing.assert_array_equal(result.as_numpy("OUTPUT0"), feeds[0] + feeds[1])
        np.testing.assert_array_equal(result.as_numpy("OUTPUT1"), feeds[0] - feeds[1])
