"""Requests that a web page of another site makes a browser send."""

import hashlib
import socket

import pytest
from decisions import PAYMENTS, ask, make_folder, records
from served_models import rows, write_scale
from servers import json_request
from tritonclient.utils import InferenceServerException

ONE_ROW = json_request(x=rows(1))


@pytest.fixture
def model(tmp_path):
    return write_scale(tmp_path / "scale.onnx")


def status_with(server, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return server.infer("scale", ONE_ROW, headers=headers).status


@pytest.mark.parametrize("header", [{"Origin": "https://other.test"}, {"Host": "other.test:80"}])
def test_another_site_reaches_no_route(serve, tael, model, tmp_path, header):
    server = serve(model, make_folder(tmp_path / "pay", PAYMENTS), "--state", tmp_path / "state")
    paths = server.get("/openapi.json").json()["paths"]
    routes = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    assert len(routes) > 30
    payment = {"inputs": {"card": "a", "amount": 1}}
    for method, path in [*routes, ("GET", "/console"), ("GET", "/console/records/pay")]:
        name = "payments" if "events" in path else "pay"
        path = path.replace("{name}", name).replace("{model}", "scale").replace("{version}", "1")
        assert "other.test" in server.request(method, path, payment, header).error(403), path
    assert server.get("/metrics", headers=header, protocol="metrics").status == 403

    assert ask(server, "own", card="a", amount=1)["outputs"]["seen"] == 1
    assert [record["id"] for record in records(tael, tmp_path / "state")] == ["own"]


def test_which_origins_are_the_servers_own(serve, model):
    server = serve(model, "--allow-origin=https://App.example.test/", "--allow-host=tael.test")
    port = server.ports["http"]
    for origin in [f"http://127.0.0.1:{port}", "https://app.example.test:443"]:
        assert status_with(server, Origin=origin) == 200, origin
    for origin in [
        "null",
        "",
        f"127.0.0.1:{port}",
        f"http://127.0.0.1:{port + 1}",
        f"http://127.0.0.1:{port + 65536}",
        f"http://127.0.0.1:{port}@other.test",
        "http://127.0.0.1",
        "http://app.example.test",
        "https://app.example.test.other.test",
    ]:
        assert status_with(server, Origin=origin) == 403, origin
    # Behind a proxy that takes TLS off, and one that also changes the Host.
    assert status_with(server, Origin="https://tael.test", Host="tael.test") == 200
    assert status_with(server, Origin="https://tael.test", Sec_Fetch_Site="same-origin") == 200
    assert status_with(server, Origin="https://tael.test", Sec_Fetch_Site="same-site") == 403

    client = server.client("grpc")
    with pytest.raises(InferenceServerException, match="PERMISSION_DENIED"):
        client.run("scale", {"x": rows(1)}, headers={"origin": "https://other.test"})


def test_which_hosts_are_the_servers_own(serve, model):
    server = serve(model, "--allow-host=Tael.example.test")
    own = ["LOCALHOST:1", "localhost.", "a.localhost", "0.0.0.0:80", "[::1]:1", "127.0.0.2"]
    for host in [*own, socket.gethostname(), "tael.example.test:8000", "TAEL.example.test."]:
        assert status_with(server, Host=host) == 200, host
    for host in ["localhost.other.test", "127.0.0.1.other.test", "notlocalhost", "a b", "example"]:
        assert status_with(server, Host=host) == 403, host
    # A page whose name points at this machine is its own origin.
    rebound = {"Host": "other.test", "Origin": "http://other.test", "Sec_Fetch_Site": "same-origin"}
    assert status_with(server, **rebound) == 403
    assert status_with(serve(model, "--allow-host=*"), Host="other.test") == 200


def test_with_keys_a_proxy_needs_no_flag(serve, model, tmp_path):
    key = hashlib.sha256(b"sesame").hexdigest()
    (tmp_path / "tenants.yaml").write_text(f"tenants: [{{name: a, keys: [{{sha256: '{key}'}}]}}]")
    server = serve(model, "--tenants", tmp_path / "tenants.yaml")
    assert status_with(server, Host="tael.test") == 401
    assert status_with(server, Host="tael.test", X_API_Key="sesame") == 200
    assert status_with(server, Origin="https://other.test", X_API_Key="sesame") == 403


@pytest.mark.parametrize(
    "flag", ["--allow-origin=app.test", "--allow-origin=https://a.test/b", "--allow-host=http://a"]
)
def test_a_site_that_is_misspelt_is_refused(tael, model, flag):
    assert "such as" in tael.refusal("serve", model, "--http-port=0", flag)
