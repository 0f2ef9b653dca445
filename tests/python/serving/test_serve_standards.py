"""What the standards of HTTP, gRPC and OTLP ask of a server, beyond what usual clients send."""

import email.utils
import http.server
import json
import threading
import time

import grpc
import h2.connection
import h2.events
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from served_models import add_scale, rows
from servers import PATIENCE, Servers, json_request, raw_head, raw_request, read_reply, wait_until
from tritonclient.grpc import service_pb2

pytestmark = pytest.mark.sanitized

INFER = "/v2/models/scale/infer"
BODY = json.dumps(json_request(x=rows(1))).encode()
CHUNKS = b"%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
STREAM = "/inference.GRPCInferenceService/ModelStreamInfer"
HEALTH = "/grpc.health.v1.Health/"
SERVING, NOT_SERVING, SERVICE_UNKNOWN = b"\x08\x01", b"\x08\x02", b"\x08\x03"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    add_scale(folder, max_batch_size=1000)
    return folder


@pytest.fixture(scope="module")
def server(tael, models):
    with Servers(tael.path) as serve:
        yield serve(models)


def last_reply(server, request):
    """The one reply to a request after which the server must close the connection."""
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(request)
        reply = read_reply(stream)
        assert stream.read() == b""
        return reply


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (f"Transfer-Encoding:\r\nTransfer-Encoding: gzip\r\nContent-Length: {len(CHUNKS)}", 400),
        (f"Transfer-Encoding:\r\nContent-Length: {len(CHUNKS)}", 400),
        ("Transfer-Encoding: chunked\r\nContent-Length: 3", 400),
        ("Transfer-Encoding:", 501),
        ("Transfer-Encoding: gzip\r\nTransfer-Encoding: chunked", 501),
        ("Transfer-Encoding: gzip, chunked", 501),
        ("Transfer-Encoding: chunked\r\nHost: localhost", 400),
    ],
)
def test_a_head_that_could_be_read_in_two_ways_ends_the_connection(server, headers, status):
    assert last_reply(server, raw_head(INFER, headers + "\r\n") + CHUNKS).error(status)


def test_only_http_1_0_may_leave_the_host_out(server):
    assert "Host" in last_reply(server, b"GET /v2 HTTP/1.1\r\n\r\n").error(400)
    assert last_reply(server, b"GET /v2 HTTP/1.0\r\n\r\n").status == 200


def test_http_1_0_knows_neither_chunks_nor_100_continue(server):
    chunked = raw_head(INFER, "Connection: keep-alive\r\nTransfer-Encoding: chunked\r\n")
    assert last_reply(server, chunked.replace(b"1.1", b"1.0") + CHUNKS).status == 200
    head = raw_request(INFER, BODY, "Expect: 100-continue\r\n")[: -len(BODY)]
    with server.connect() as connection, connection.makefile("rb") as stream:
        connection.sendall(head.replace(b"1.1", b"1.0"))
        assert server.get("/ping").status == 200  # By now the head has been read.
        connection.sendall(BODY)
        assert read_reply(stream).status == 200


def test_replies_have_a_date_and_say_what_they_vary_with(server):
    before = time.time()
    for path in ("/v2", "/nowhere"):
        date = email.utils.parsedate_to_datetime(server.get(path).headers["Date"])
        assert before - 2 <= date.timestamp() <= time.time()
    for accepted in ("gzip", "identity"):
        reply = server.get("/openapi.json", headers={"Accept-Encoding": accepted})
        assert reply.headers["Vary"] == "Accept-Encoding"


@pytest.mark.parametrize("names", [["br"], ["identity", "br"]])
def test_an_unknown_content_encoding_is_an_unsupported_media_type(server, names):
    headers = "".join(f"Content-Encoding: {name}\r\n" for name in names)
    reply = server.exchange(raw_request(INFER, BODY, headers))
    assert reply.error(415) and reply.headers["Accept-Encoding"] == "gzip, deflate"


class Http2:
    """A client that sends frames as it is told to."""

    def __init__(self, server):
        self.socket = server.connect("grpc")
        self.frames = h2.connection.H2Connection()
        self.frames.initiate_connection()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def call(self, path, method="POST", kind="application/grpc", timeout=None):
        stream = self.frames.get_next_available_stream_id()
        headers = {":method": method, ":scheme": "http", ":authority": "tael", ":path": path}
        headers |= {"content-type": kind} | ({"grpc-timeout": timeout} if timeout else {})
        self.frames.send_headers(stream, list(headers.items()))
        return stream

    def wait_for(self, kind):
        while True:
            self.socket.sendall(self.frames.data_to_send())
            data = self.socket.recv(65536)
            assert data, "the server closed the connection"
            for event in self.frames.receive_data(data):
                if isinstance(event, kind):
                    return event
                assert not isinstance(event, h2.events.ConnectionTerminated), event

    def reply(self):
        return dict(self.wait_for(h2.events.ResponseReceived).headers)

    def is_served(self):
        self.frames.send_data(self.call(HEALTH + "Check"), bytes(5), end_stream=True)
        return self.wait_for(h2.events.DataReceived).data.endswith(SERVING)


def test_a_request_that_is_not_grpc_does_not_pass_for_a_success(server):
    with Http2(server) as client:
        client.call("/v2/health/ready", "GET", "text/plain")
        assert client.reply()[b":status"] == b"415"
        client.call(HEALTH + "Check", "GET")
        assert client.reply()[b":status"] == b"405"
        assert client.is_served()


def test_a_client_may_cancel_thousands_of_calls(server):
    with Http2(server) as client:
        for _ in range(3000):
            client.frames.reset_stream(client.call(STREAM), h2.errors.ErrorCodes.CANCEL)
        assert client.is_served()


def test_a_stream_ends_at_its_timeout(server):
    with Http2(server) as client:
        client.call(STREAM, timeout="50m")
        assert client.reply()[b"grpc-status"] == b"4"


def test_a_connection_may_wait_for_its_first_call_and_is_told_when_it_ends(serve, models):
    server = serve(models, "--receive-timeout-secs=0.5", "--idle-timeout-secs=3")
    with Http2(server) as client:
        client.wait_for(h2.events.SettingsAcknowledged)
        time.sleep(1)
        assert client.is_served()
        goodbye = client.wait_for(h2.events.ConnectionTerminated)
        assert (goodbye.error_code, goodbye.last_stream_id) == (0, 1)


def named(service):
    return b"\n%c%s" % (len(service), service.encode())


def test_health_knows_its_services_and_can_be_watched(serve, models):
    server = serve(models)
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        check, watch = channel.unary_unary(HEALTH + "Check"), channel.unary_stream(HEALTH + "Watch")
        assert check(named("inference.GRPCInferenceService")) == SERVING
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            check(named("other"))
        whole, other = watch(b"", timeout=PATIENCE), watch(named("other"), timeout=PATIENCE)
        assert (next(whole), next(other)) == (SERVING, SERVICE_UNKNOWN)
        time.sleep(0.5)  # Nothing changes, so nothing is sent.
        server.process.terminate()
        assert next(whole) == NOT_SERVING
        for call in (whole, other):
            with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
                next(call)
    assert server.process.wait(PATIENCE) == 0


def test_reflection_is_enough_to_call_the_server(server):
    with grpc.insecure_channel(f"127.0.0.1:{server.ports['grpc']}") as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool = descriptor_pool.DescriptorPool(database)
        services = {name: pool.FindServiceByName(name) for name in database.get_services()}
        health = services["grpc.health.v1.Health"]
        inference = services["inference.GRPCInferenceService"]
        assert [method.name for method in health.methods] == ["Check", "Watch"]
        official = service_pb2.DESCRIPTOR.services_by_name[inference.name].methods_by_name
        assert {method.name for method in inference.methods} <= set(official)
        with pytest.raises(KeyError):
            pool.FindServiceByName("no.Such")

        method = inference.methods_by_name["ModelInfer"]
        request = message_factory.GetMessageClass(method.input_type)(model_name="scale")
        request.inputs.add(name="x", datatype="FP32", shape=[1, 3])
        request.raw_input_contents.append(rows(1).tobytes())
        reply = channel.unary_unary(f"/{inference.full_name}/ModelInfer")(
            request.SerializeToString()
        )
        response = message_factory.GetMessageClass(method.output_type).FromString(reply)
        assert response.raw_output_contents == [(2 * rows(1)).tobytes()]


@pytest.fixture
def moody_collector():
    """Its URL, a list of the answers that it is to give, and one of the bodies that it got."""
    answers, bodies = [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, text = answers.pop(0) if answers else (200, "{}")
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())
            bodies.append(body["resourceSpans"][0]["scopeSpans"][0]["spans"])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as collector:
        threading.Thread(target=collector.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{collector.server_port}", answers, bodies
        collector.shutdown()


def test_a_busy_collector_gets_the_same_spans_again(moody_collector, serve, models):
    url, answers, bodies = moody_collector
    answers += [(503, ""), (429, "")]
    server = serve(models, "--otlp-url", url)
    context = f"traceparent: 00-{'a' * 32}-{'b' * 16}-01\r\ntracestate: x=1\r\ntracestate: y=2\r\n"
    assert server.exchange(raw_request(INFER, BODY, context)).status == 200
    wait_until(lambda: len(bodies) == 3)
    assert bodies[0] == bodies[1] == bodies[2]
    assert {span["traceState"] for span in bodies[0]} == {"x=1,y=2"}
    assert server.metrics()["tael_traces_dropped_total"] == 0


@pytest.mark.parametrize("count", ['"2"', "2"])
def test_spans_that_a_collector_rejects_are_counted(moody_collector, serve, models, count):
    url, answers, bodies = moody_collector
    answers.append((200, f'{{"partialSuccess": {{"rejectedSpans": {count}}}}}'))
    server = serve(models, "--otlp-url", url, "--trace-rate=1")
    assert server.post(INFER, BODY).status == 200
    wait_until(lambda: server.metrics()["tael_traces_dropped_total"] == 1)
    assert server.metrics()["tael_trace_spans_dropped_total"] == 2 and len(bodies) == 1


def test_a_collector_that_is_away_does_not_hold_up_the_exit(moody_collector, serve, models):
    url, answers, bodies = moody_collector
    answers += [(503, "")] * 100
    server = serve(models, "--otlp-url", url, "--trace-rate=1")
    assert server.post(INFER, BODY).status == 200
    wait_until(lambda: bodies)
    server.stop()
    assert len(bodies) < 6  # Retrying to the end would take seven tries or more.
