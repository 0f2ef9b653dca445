"""Keys, TLS and limits, as docs/guides/security.md states them."""

import gzip
import hashlib
import http.client
import json
import queue
import resource
import ssl
import subprocess
import time
from pathlib import Path

import grpc
import numpy as np
import pytest
from served_models import rows, write_lookup, write_scale
from servers import PATIENCE, json_request, raw_head, raw_request, read_reply, wait_until
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.sanitized

ONE_ROW = json_request(x=rows(1))
INFER = "/v2/models/scale/infer"
LOAD = "/v2/repository/models/scale/load"
EXPLICIT = ["--model-control-mode=explicit", "--load-model=*"]


@pytest.fixture
def model(tmp_path):
    return write_scale(tmp_path / "scale.onnx")


def sha256(key):
    return hashlib.sha256(key.encode()).hexdigest()


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_keys_give_a_tenant_and_rights(serve, model, tmp_path):
    (tmp_path / "tenants.yaml").write_text(f"""
        tenants:
          - name: checkout
            tier: gold
            keys: [{{sha256: {sha256("scorer")}, rights: [score]}}, {{sha256: {sha256("usual")}}}]
          - name: operations
            keys: [{{sha256: {sha256("boss").upper()}, rights: [admin]}}]
    """)
    server = serve(model, "--tenants", tmp_path / "tenants.yaml", *EXPLICIT)

    def statuses(headers):
        replies = [
            server.get("/v2/health/ready", headers=headers),
            server.infer("scale", ONE_ROW, headers=headers),
            server.get("/v2/models/scale/config", headers=headers),
            server.get("/metrics", headers=headers, protocol="metrics"),
            server.post(LOAD, headers=headers),
        ]
        return [reply.status for reply in replies]

    assert statuses({}) == statuses(bearer(sha256("boss"))) == [200, 401, 401, 401, 401]
    assert statuses(bearer("scorer") | {"Tael-Tenant": "operations"}) == [200, 200, 403, 403, 403]
    assert statuses({"X-API-Key": "usual"}) == [200, 200, 200, 200, 403]
    assert statuses(bearer("boss")) == [200, 403, 403, 403, 200]
    metrics = server.metrics(headers=bearer("usual"))
    assert metrics['tael_tenant_request_seconds_count{tenant="checkout",tier="gold"}'] == 2
    # A stranger is turned away before its body is taken in.
    assert server.exchange(raw_head(INFER, "Content-Length: 9999999\r\n")).error(401)

    client = server.client("grpc")
    assert client.is_server_live()
    assert client.run("scale", {"x": rows(1)}, headers=bearer("scorer")).as_numpy("y") is not None
    with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
        client.run("scale", {"x": rows(1)})
    with pytest.raises(InferenceServerException, match="PERMISSION_DENIED"):
        client.load_model("scale", headers=bearer("usual"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected settings"),
        ("tenants: [", "line 1"),
        ("tenants:\n  - name: a\n    key: x", "line 3: 'key' is not one of"),
        ("tenants:\n  - name: a\n    keys:", "'keys' must be a list that is not empty"),
        ("tenants: [{name: a, keys: [{sha256: secret}]}]", "64-digit hash"),
        ("tenants: [{name: a, tier: platinum}]", "no tier 'platinum'"),
        ("tenants: [{name: a}, {name: a}]", "another tenant has this name"),
        ("tenants: [{name: a, rate: -1}]", "'rate' must be a number from"),
        ("tiers: [{name: t, reserved_workers: 1, cores: [1023]}]", "no core 1023"),
        (", tenants: []", "line 1: a stray comma"),
    ],
)
def test_mistakes_in_the_tenants_file(tael, model, tmp_path, text, message):
    (tmp_path / "tenants.yaml").write_text(text)
    refusal = tael.refusal("serve", model, "--http-port", 0, "--tenants", tmp_path / "tenants.yaml")
    assert "tenants.yaml: " in refusal and message in refusal and "secret" not in refusal


def test_without_keys_nobody_administers_through_a_proxy_or_a_browser(serve, model):
    server = serve(model, *EXPLICIT)
    assert server.post(LOAD).status == 200
    own = f"http://127.0.0.1:{server.ports['http']}"
    for headers in ({"X-Forwarded-For": "elsewhere"}, {"Forwarded": "elsewhere"}, {"Origin": own}):
        assert "over loopback" in server.post(LOAD, headers=headers).error(403)
        assert server.infer("scale", ONE_ROW, headers=headers).status == 200


def openssl(folder, command):
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Two that signed themselves, and others by who signed them."""
    folder = tmp_path_factory.mktemp("pem")
    signers = {
        "server": "ca",
        "client": "ca",
        "branch": "ca",
        "clerk": "branch",
        "leaver": "branch",
    }
    for name in ("ca", "stranger", *signers):
        command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.crt -addext subjectAltName=IP:127.0.0.1"
        command += f" -CA {by}.crt -CAkey {by}.key" if (by := signers.get(name)) else ""
        openssl(folder, command)
    (folder / "ca.cnf").write_text("[ca]\ndefault_ca = own\n[own]\ndatabase = revoked.txt\n")
    (folder / "revoked.txt").touch()
    as_branch = "ca -config ca.cnf -cert branch.crt -keyfile branch.key -md sha256"
    openssl(folder, f"{as_branch} -revoke leaver.crt")
    openssl(folder, f"{as_branch} -gencrl -crldays 1 -out branch.crl")
    as_root = as_branch.replace("branch", "ca")
    openssl(folder, f"{as_root} -gencrl -crldays 1 -out before.crl")
    openssl(folder, f"{as_root} -revoke branch.crt")
    openssl(folder, f"{as_root} -gencrl -crldays 1 -out after.crl")
    openssl(folder, "x509 -new -subj /CN=expired -key server.key -days 0 -out expired.crt")
    return lambda name: str(folder / name)


def scores_over_tls(server, pem, protocol, who):
    x = rows(100_000)  # Many records, and more than a socket holds.
    if protocol == "grpc":
        own = (
            {"private_key": pem(f"{who}.key"), "certificate_chain": pem(f"{who}.crt")}
            if who
            else {}
        )
        client = server.client("grpc", ssl=True, root_certificates=pem("ca.crt"), **own)
        return np.array_equal(client.run("scale", {"x": x}).as_numpy("y"), 2 * x)
    context = ssl.create_default_context(cafile=pem("ca.crt"))
    if who:
        context.load_cert_chain(pem(f"{who}.crt"), pem(f"{who}.key"))
    connection = http.client.HTTPSConnection(
        "127.0.0.1", server.ports["http"], timeout=PATIENCE, context=context
    )
    try:
        connection.request("POST", INFER, x.tobytes()[:12], {"Inference-Header-Content-Length": 0})
        assert connection.getresponse().read().endswith((2 * x[0]).tobytes())
        tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
        tensor["parameters"] = {"binary_data_size": x.nbytes}
        head = json.dumps({"parameters": {"binary_data_output": True}, "inputs": [tensor]}).encode()
        connection.request(
            "POST", INFER, head + x.tobytes(), {"Inference-Header-Content-Length": len(head)}
        )
        return connection.getresponse().read().endswith((2 * x).tobytes())
    finally:
        connection.close()


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_tls_and_mutual_tls(serve, model, pem, protocol):
    tls = ["--tls-cert", pem("server.crt"), "--tls-key", pem("server.key")]
    server = serve(model, *tls)
    assert scores_over_tls(server, pem, protocol, None)
    with pytest.raises((OSError, InferenceServerException, http.client.HTTPException)):
        server.client(protocol).is_server_live()

    mutual = serve(model, *tls, "--tls-client-ca", pem("ca.crt"))
    assert scores_over_tls(mutual, pem, protocol, "client")
    for who in (None, "stranger"):
        with pytest.raises((OSError, InferenceServerException)):
            scores_over_tls(mutual, pem, protocol, who)


def trusting(pem, folder, *parts):
    """The flags for mutual TLS, with these files joined as the clients' authority."""
    trusted = folder / "-".join(parts)
    trusted.write_text("".join(Path(pem(name)).read_text() for name in parts))
    tls = ["--tls-cert", pem("server.crt"), "--tls-key", pem("server.key")]
    return [*tls, "--tls-client-ca", trusted]


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_an_intermediate_authority_and_its_revocations(serve, model, pem, tmp_path, protocol):
    server = serve(model, *trusting(pem, tmp_path, "branch.crt", "branch.crl"), "--log-level=debug")
    assert scores_over_tls(server, pem, protocol, "clerk")
    for who in ("client", "leaver"):
        with pytest.raises((OSError, InferenceServerException)):
            scores_over_tls(server, pem, protocol, who)
    wait_until(lambda: "certificate revoked" in server.log)
    assert "expired" not in server.log


def test_a_root_revokes_an_intermediate_that_the_file_holds_too(serve, model, pem, tmp_path):
    def server_with(revocations):
        return serve(model, *trusting(pem, tmp_path, "ca.crt", "branch.crt", revocations))

    assert scores_over_tls(server_with("before.crl"), pem, "http", "clerk")
    server = server_with("after.crl")
    assert scores_over_tls(server, pem, "http", "client")
    with pytest.raises(OSError):
        scores_over_tls(server, pem, "http", "clerk")


def test_unusable_certificates_are_named_at_the_start(serve, tael, model, pem):
    key = ["--tls-key", pem("server.key")]
    assert "has expired" in serve(model, "--tls-cert", pem("expired.crt"), *key).log
    tls = ["--tls-cert", pem("server.crt"), *key, "--tls-client-ca", pem("branch.crl")]
    assert "holds no certificate" in tael.refusal("serve", model, "--http-port", 0, *tls)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_connection_with_no_handshake_does_not_hold_up_the_exit(serve, model, pem, protocol):
    tls = ["--tls-cert", pem("server.crt"), "--tls-key", pem("server.key")]
    server = serve(model, *tls, "--exit-timeout-secs=10")
    with server.connect(protocol):
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.long
def test_a_stream_that_reads_nothing_ends_alone(serve, model):
    def request_for(x):
        request = service_pb2.ModelInferRequest(
            model_name="scale", raw_input_contents=[x.tobytes()]
        )
        request.inputs.add(name="x", datatype="FP32", shape=x.shape)
        return request

    address = f"127.0.0.1:{serve(model).ports['grpc']}"
    with grpc.insecure_channel(address, [("grpc.http2.bdp_probe", 0)]) as channel:
        stream = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer
        ticks = queue.Queue()
        steady = stream(iter(ticks.get, None))
        stalled = stream(iter([request_for(rows(60_000))] * 8))
        try:
            for _ in range(70):
                ticks.put(request_for(rows(1)))
                assert next(steady).infer_response.raw_output_contents
                time.sleep(0.5)
        finally:
            ticks.put(None)
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            list(stalled)


def test_tritons_flags_for_tls_and_those_that_restrict(serve, tael, model, pem):
    files = [f"--grpc-server-cert={pem('server.crt')}", f"--grpc-root-cert={pem('ca.crt')}"]
    server = serve(
        model, "--grpc-use-ssl-mutual=1", *files, f"--grpc-server-key={pem('server.key')}"
    )
    assert scores_over_tls(server, pem, "grpc", "client") and server.get("/ping").status == 200
    with pytest.raises(InferenceServerException):
        scores_over_tls(server, pem, "grpc", None)

    start = ["serve", model, "--http-port", 0]
    mismatched = ["--tls-cert", pem("server.crt"), "--tls-key", pem("client.key")]
    assert "client.key is not the key of the first" in tael.refusal(*start, *mismatched)
    assert "--http-restricted-api" in tael.refusal(*start, "--http-restricted-api=health:k=v")


def test_limits_on_size(serve, model):
    limits = [
        "--http-max-input-size=100000",
        "--grpc-max-input-size=100kB",
        "--max-tensor-size=1KiB",
    ]
    server = serve(model, *limits)
    announced = raw_head(INFER, "Content-Length: 100001\r\n")
    assert "--http-max-input-size" in server.exchange(announced).error(413)
    assert server.infer("scale", bytes(3_000_000)).error(413)
    chunked = raw_head(INFER, "Transfer-Encoding: chunked\r\n")
    assert server.exchange(chunked + (b"8000\r\n" + bytes(0x8000) + b"\r\n") * 4).error(413)
    assert server.exchange(chunked + b"1;" + b"x" * 70_000).error(431)
    assert server.exchange(chunked.replace(b"chunked", b"gzip")).error(501)
    for headers in (f"A: {'x' * 40_000}\r\n", "A: b\r\n" * 20_000):
        assert "headers are over" in server.exchange(raw_request(INFER, b"", headers)).error(431)
    inflating = gzip.compress(bytes(100_001))
    assert "inflates" in server.infer(
        "scale", inflating, headers={"Content-Encoding": "gzip"}
    ).error(413)
    assert "over 1.0 KiB" in server.infer("scale", json_request(x=rows(86))).error(400)

    client = server.client("grpc")
    for compression in (None, "gzip"):
        with pytest.raises(InferenceServerException, match=r"RESOURCE_EXHAUSTED.*--grpc-max-input"):
            client.run(
                "scale", {"x": np.zeros((10_000, 3), "f4")}, compression_algorithm=compression
            )
    with pytest.raises(InferenceServerException, match="metadata is over"):
        client.run("scale", {"x": rows(1)}, headers={"a": "x" * 40_000})
    assert client.run("scale", {"x": rows(85)}).as_numpy("y").shape == (85, 3)


def test_slow_and_silent_senders_are_sent_away(serve, model):
    server = serve(model, "--receive-timeout-secs", 0.3)
    with server.connect() as silent, server.connect("grpc") as silent_grpc:
        for part in (b"POST /v2/mod", raw_request(INFER, ONE_ROW)[:-1]):
            assert "seconds to arrive" in server.exchange(part).error(408)
        assert silent.recv(1) == b""
        while silent_grpc.recv(100):
            pass


def test_the_limit_on_connections(serve, model):
    server = serve(model, "--max-connections", 1)
    with server.connect() as first, first.makefile("rb") as stream:
        first.sendall(raw_request(INFER, ONE_ROW))
        assert read_reply(stream).status == 200
        assert "limit of 1 connections" in server.get("/ping").error(503)
        with pytest.raises(InferenceServerException, match="UNAVAILABLE"):
            server.client("grpc").is_server_live()
    wait_until(lambda: server.get("/ping").status == 200)


def test_requests_reach_neither_logs_nor_metrics_nor_core_dumps(serve, tmp_path):
    server = serve(write_lookup(tmp_path / "lookup.onnx"), "--log-level", "debug")
    secret = 4111111111111111
    request = json_request(index=np.array([secret])) | {"id": str(secret)}
    assert server.infer("lookup", request).status == 400
    assert str(secret) in server.infer(str(secret), request).error(404)
    assert str(secret) in server.infer("lookup", {"rows": [{"index": f"x{secret}"}]}).error(400)
    wait_until(lambda: server.log.count("debug request") == 3)
    assert str(secret) not in server.log + str(server.metrics())
    limits = Path(f"/proc/{server.process.pid}/limits").read_text()
    assert "Max core file size 0 0" in " ".join(limits.split())


def test_the_server_leaves_no_core_dump(serve, tmp_path):
    server = serve(write_scale(tmp_path / "scale.onnx"))
    assert resource.prlimit(server.process.pid, resource.RLIMIT_CORE) == (0, 0)
