"""Look-ups in an HTTP service on loopback, and in a real PostgreSQL."""

import http.server
import json
import socket
import ssl
import subprocess
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
from decisions import ask, bytes_in, decide, make_folder, records, replayed
from servers import PATIENCE, wait_until

pytestmark = pytest.mark.sanitized

SECRET = {"TAEL_SECRET_TOKEN": "hidden-word\n"}
LENDING = """
    name: pay
    inputs: {ssn: string, age: number}
    sources:
      bureau: {url: "URL/v2/", headers: {Authorization: "Bearer ${TOKEN}"}, timeout: 30s}
    features:
      tries: {count: applications, by: ssn, window: 1h}
      out: age < 18 || tries > 2
      score: {from: bureau, get: "/people/{ssn}", field: report.score, when: "!out", cache: off}
      debt: {from: bureau, get: "/people/{ssn}", field: accounts.1.debt, when: "!out", cache: off}
    rules:
      - {when: out, then: decline, reason: out}
      - {when: "!has(score)", then: refer}
      - {when: score < 600, then: decline, reason: low}
    otherwise: approve
    outputs: {debt: {value: debt, when: "outcome == 'approve'"}}
    service: {on_failure: review}
"""
REPORT = {"report": {"score": 700}, "accounts": [{}, {"debt": "12.5"}], "name": "unrecorded"}


class Bureau(http.server.ThreadingHTTPServer):
    """`reply` takes a request's path, and gives the status and the body."""

    request_queue_size = 128

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.calls.append((self.path, self.headers, body))
            status, reply = self.server.reply(self.path)
            text = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.reply = lambda path: (200, REPORT)

    def handle_error(self, *_):
        """A client that has had enough hangs up."""

    def paths(self):
        return [path for path, _, _ in self.calls]


@pytest.fixture
def bureau():
    with Bureau() as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.fixture
def lender(serve, bureau, tmp_path):
    def start(yaml=LENDING, *flags, env=SECRET):
        folder = make_folder(tmp_path / "pay", yaml.replace("URL", bureau.url))
        return serve(folder, "--state", tmp_path / "state", "--threads", 1, *flags, env=env)

    return start


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_a_bureau_is_paid_once_and_only_after_the_knock_outs(
    tael, bureau, lender, request, tmp_path, store
):
    flags = ["--redis", request.getfixturevalue("redis").url] if store == "redis" else []
    # The environment's proxy is a port at which nobody listens.
    server = lender(LENDING, "--store", store, *flags, env=SECRET | {"http_proxy": "127.0.0.1:1"})
    first = ask(server, "1", ssn="a", age=30)
    assert (first["outcome"], first["outputs"]) == ("approve", {"debt": 12.5})
    assert first["notes"] == {"tries": "incomplete"}
    assert ask(server, "1", ssn="a", age=30) == first
    assert ask(server, "2", ssn="b", age=17)["notes"]["score"] == "unasked"
    assert [ask(server, id, ssn="a", age=30)["outcome"] for id in "34"] == ["approve", "decline"]
    assert bureau.paths() == 2 * ["/v2/people/a"]
    assert bureau.calls[0][1]["Authorization"] == "Bearer hidden-word"
    server.stop()

    state = tmp_path / "state"
    assert [each["features"]["tries"] for each in records(tael, state)] == [1, 1, 2, 3]
    assert replayed(tael, state) == 4 * ["same"] and len(bureau.calls) == 2
    kept = bytes_in(state) + server.log.encode()
    assert b"hidden-word" not in kept and b"unrecorded" not in kept


def test_each_kind_of_reply_has_its_note(tael, bureau, lender, tmp_path):
    replies = {
        "unknown": ((404, {}), "absent", "refer"),
        "thin": ((200, {"report": {"score": None}}), "absent", "refer"),
        "refused": ((422, {}), "invalid", "review"),
        "page": ((200, b"<html>"), "unreachable", "review"),
        "text": ((200, b"Try later"), "invalid", "review"),
        "two": ((200, b"1, 2"), "invalid", "review"),
        "words": ((200, {"report": {"score": "high"}}), "invalid", "review"),
        "huge": ((200, REPORT | {"name": "x" * (5 << 20)}), "invalid", "review"),
        "moved": ((302, REPORT), "unreachable", "review"),
        "broken": ((500, REPORT), "unreachable", "review"),
    }
    bureau.reply = lambda path: replies[path.rpartition("/")[2]][0]
    server = lender()
    for ssn, (_, note, outcome) in replies.items():
        answer = ask(server, ssn, ssn=ssn, age=30)
        assert (answer["notes"]["score"], answer["outcome"]) == (note, outcome), ssn
    assert replayed(tael, tmp_path / "state") == len(replies) * ["same"]
    assert len(bureau.calls) == len(replies)


def test_a_fallback_for_another_cause_calls_nobody_and_replays(
    tael, bureau, lender, redis, tmp_path
):
    server = lender(LENDING, "--store=redis", "--redis", redis.url)
    request = {"id": "1", "deadline_ms": 0, "inputs": {"ssn": "a", "age": 30}}
    late = server.post("/v1/decisions/pay", request).json()
    redis.stop()
    cut_off = ask(server, "2", ssn="a", age=30)
    assert [each["fallback"]["cause"] for each in (late, cut_off)] == ["overload", "store_error"]
    assert late["notes"]["score"] == cut_off["notes"]["score"] == "skipped"
    assert replayed(tael, tmp_path / "state") == 2 * ["same"] and bureau.calls == []


def test_a_reply_may_begin_with_a_byte_order_mark(bureau, lender):
    bureau.reply = lambda path: (200, json.dumps(REPORT).encode("utf-8-sig") + b"\r\n")
    assert ask(lender(), "1", ssn="a", age=30)["outputs"] == {"debt": 12.5}


@pytest.mark.parametrize("garbage", [b"<html>", b"Try later", b""])
def test_a_reply_that_is_not_json_is_not_cached(bureau, lender, garbage):
    server = lender(LENDING.replace("cache: off", "cache: 1h"))
    bureau.reply = lambda path: (200, garbage)
    assert ask(server, "1", ssn="a", age=30)["outcome"] == "review"
    bureau.reply = lambda path: (200, REPORT)
    assert ask(server, "2", ssn="a", age=30)["outcome"] == "approve"


def test_each_feature_keeps_to_its_own_cache_time(bureau, lender):
    server = lender(LENDING.replace("cache: off", "cache: 1h", 1))
    ask(server, "1", ssn="a", age=30)
    bureau.reply = lambda path: (200, REPORT | {"accounts": [{}, {"debt": 99}]})
    assert ask(server, "2", ssn="a", age=30)["outputs"] == {"debt": 99}


def test_a_call_that_sends_a_moving_window_is_made_once(bureau, lender):
    more = """
      vendor: {from: bureau, post: /risk, body: {tries: tries}, field: report.score}
    rules:"""
    server = lender(LENDING.replace("\n    rules:", more))

    def reply_after_another_event(path):
        if path == "/v2/risk" and len(bureau.calls) < 10:
            event = {"inputs": {"ssn": "a", "age": 17}}
            assert server.post("/v1/events/applications", event).status == 200
        return 200, REPORT

    bureau.reply = reply_after_another_event
    assert ask(server, "1", ssn="a", age=17)["outcome"] == "decline"
    assert [json.loads(body) for _, _, body in bureau.calls] == [{"tries": 1}]


def test_a_users_text_stays_one_value(bureau, lender):
    more = """
      found: {from: bureau, post: "/search?q={ssn}&n=1", body: {who: [ssn, age + 1], k: "'x'"}}
    rules:"""
    server = lender(LENDING.replace("\n    rules:", more))
    text = "../admin?x=1&y=#\r\nHost: other\"' é%2F"
    ask(server, "1", ssn=text, age=30)
    (get, _, _), (post, _, body) = sorted(bureau.calls, key=lambda call: call[0])
    assert [urllib.parse.unquote(step) for step in get.split("/")] == ["", "v2", "people", text]
    assert urllib.parse.parse_qs(post.partition("?")[2]) == {"q": [text], "n": ["1"]}
    assert json.loads(body) == {"who": [text, 31], "k": "x"}
    assert ask(server, "2", ssn="..", age=30)["notes"]["score"] == "absent"
    assert bureau.paths()[2:] == ["/v2/search?q=..&n=1"]


def test_calls_go_out_side_by_side_and_hold_no_thread(bureau, lender):
    """The bureau answers nobody until it has all the calls, and the server has one thread."""
    together = threading.Barrier(40, timeout=PATIENCE)
    bureau.reply = lambda path: (together.wait(), (200, REPORT))[1]
    server = lender(LENDING.replace('{ssn}", field: accounts', '{ssn}/debts", field: accounts'))
    with ThreadPoolExecutor(20) as pool:
        answers = pool.map(lambda i: ask(server, str(i), ssn=f"s{i}", age=30), range(20))
        assert {answer["outcome"] for answer in answers} == {"approve"}


def test_a_call_may_wait_for_another(bureau, lender):
    chained = LENDING.replace(
        '"/people/{ssn}", field: accounts.1.debt, when: "!out"',
        '"/debts/{score}", field: accounts.1.debt, when: "has(score) && score > 600"',
    )
    server = lender(chained)
    assert ask(server, "1", ssn="a", age=30)["outputs"] == {"debt": 12.5}
    bureau.reply = lambda path: (503, {})
    assert ask(server, "2", ssn="b", age=30)["notes"]["debt"] == "skipped"
    assert bureau.paths() == ["/v2/people/a", "/v2/debts/700", "/v2/people/b"]


def test_a_reply_that_misses_the_deadline_still_fills_the_cache(bureau, lender):
    released = threading.Event()
    bureau.reply = lambda path: (released.wait(PATIENCE), (200, REPORT))[1]
    server = lender(LENDING.replace("cache: off", "cache: 1h"))
    request = {"id": "1", "deadline_ms": 300, "inputs": {"ssn": "a", "age": 30}}
    answer = server.post("/v1/decisions/pay", request).json()
    assert (answer["outcome"], answer["fallback"]["cause"]) == ("review", "late_feature")
    released.set()
    answered = 'tael_source_calls_total{source="bureau",result="answered"}'
    wait_until(lambda: server.metrics()[answered] == 1)
    assert ask(server, "2", ssn="a", age=30)["outcome"] == "approve"
    assert len(bureau.calls) == 1


def test_the_breaker_opens_and_closes_and_a_fresh_copy_serves_meanwhile(bureau, lender):
    server = lender(LENDING.replace("cache: off", "cache: 1ms, max_age: 1h"))
    ask(server, "known", ssn="known", age=30)
    bureau.reply = lambda path: (503, {})
    assert {ask(server, str(i), ssn=str(i), age=30)["outcome"] for i in range(30)} == {"review"}
    assert 6 <= len(bureau.calls) < 31
    assert server.metrics()['tael_source_cut_off{source="bureau"}'] == 1
    assert ask(server, "again", ssn="known", age=30)["outcome"] == "approve"
    bureau.reply = lambda path: (200, REPORT)
    ids = map(str, range(100, 10_000))
    wait_until(lambda: ask(server, id := next(ids), ssn=id, age=30)["outcome"] == "approve")
    wait_until(lambda: "status 503" in server.log and "answers again" in server.log)


def test_a_shadows_mistakes_do_not_cut_off_the_live_version(tael, bureau, lender, tmp_path):
    wrong = "".join(f"\n      f{n}: {{from: bureau, get: /wrong/{n}}}" for n in range(5))
    text = LENDING.replace("URL", bureau.url).replace("\n    rules:", wrong + "\n    rules:")
    server = lender(LENDING, "--shadow", make_folder(tmp_path / "next", text))
    bureau.reply = lambda path: (403, {}) if "wrong" in path else (200, REPORT)
    for count in range(1, 7):
        assert ask(server, str(count), ssn=str(count), age=30)["outcome"] == "approve"
        wait_until(lambda n=count: len(records(tael, tmp_path / "state", "--shadows")) == n)
    wait_until(lambda: "is cut off for 'f0'" in server.log)


def test_the_previous_version_still_calls_its_sources_after_a_restart(
    tael, bureau, lender, tmp_path
):
    server = lender()
    plain = make_folder(tmp_path / "next", "{name: pay, inputs: {age: number}, otherwise: refer}")
    tael("deploy", plain, "--to", f"127.0.0.1:{server.ports['http']}")
    server.stop()
    server = lender()
    previous = server.get("/v1/decisions/pay").json()["previous"]
    request = {"inputs": {"ssn": "a", "age": 30}}
    trial = server.post(f"/v1/decisions/pay/versions/{previous}/dry-run", request).json()
    assert trial["outcome"] == "approve"


SCORED = """
    name: pay
    inputs: {ssn: string}
    sources: {bureau: {url: URL, timeout: 30s, connections: 2}}
    features: {score: {from: bureau, get: "/{ssn}", field: report.score, cache: off}}
    otherwise: approve
"""


def test_a_batch_begins_no_more_calls_than_there_are_connections(bureau, lender):
    """The others would spend their timeouts in a queue. The last would then not be in the cache."""
    server = lender(SCORED.replace("cache: off", "cache: 1h"))
    requests = [{"id": str(i), "inputs": {"ssn": str(i % 50)}} for i in range(51)]
    requests[20:20] = [7, {"inputs": {"ssn": []}}]
    together = threading.Barrier(2, timeout=PATIENCE)
    bureau.reply = lambda path: (together.wait(), (200, REPORT))[1]
    answers = server.post("/v1/decisions/pay/batch", {"requests": requests}).json()["answers"]
    assert [answers.pop(20)["status"] for _ in range(2)] == [400, 400]
    assert [(each["id"], each["outcome"]) for each in answers] == [
        (str(i), "approve") for i in range(51)
    ]
    assert server.metrics()['tael_source_calls_total{source="bureau",result="cached"}'] == 1


def test_a_message_that_can_never_be_decided_does_not_stop_its_topic(bureau, lender, kafka):
    bureau.reply = lambda path: (422, {}) if path == "/refused" else (200, REPORT)
    requests = [{"id": ssn, "inputs": {"ssn": ssn}} for ssn in ("refused", "hasty", "usual")]
    requests[1]["deadline_ms"] = 0
    kafka.send("asked", *requests, key="k")
    flags = ["--kafka", kafka.brokers, "--kafka-requests=asked=pay", "--kafka-answers=answered"]
    lender(SCORED, *flags)
    wait_until(lambda: len(kafka.values("answered")) == 2 and kafka.messages("tael-dead-letters"))
    assert {each["id"] for each in kafka.values("answered")} == {"hasty", "usual"}
    (letter,) = kafka.messages("tael-dead-letters")
    assert b"'score' is invalid" in dict(letter.headers())["tael-error"]
    assert bureau.paths().count("/refused") == 1


def test_a_backlogs_first_answers_do_not_wait_for_its_last_calls(bureau, lender, kafka):
    released = threading.Event()
    bureau.reply = lambda path: (path != "/99" or released.wait(PATIENCE), (200, REPORT))[1]
    kafka.send("asked", *({"inputs": {"ssn": str(i)}} for i in range(100)), key="k")
    flags = ["--kafka", kafka.brokers, "--kafka-requests=asked=pay", "--kafka-answers=answered"]
    lender(SCORED, *flags)
    assert len(wait_until(lambda: kafka.values("answered"))) < 100
    released.set()
    wait_until(lambda: len(kafka.values("answered")) == 100)


def test_a_proxy_is_used_whatever_the_environment_says(bureau, lender):
    yaml = SCORED.replace("url: URL", 'url: "http://127.0.0.1:1", proxy: URL')
    assert ask(lender(yaml, env={"no_proxy": "*"}), "1", ssn="a")["outcome"] == "approve"
    assert bureau.paths() == ["http://127.0.0.1:1/a"]


def test_batches_shadows_dry_runs_and_cases(tael, bureau, lender, tmp_path):
    text = LENDING.replace("URL", bureau.url)
    shadow = make_folder(tmp_path / "next", text.replace("< 600", "< 800"))
    server = lender(LENDING, "--shadow", shadow)
    requests = [{"id": str(i), "inputs": {"ssn": "a", "age": 30}} for i in range(3)]
    answers = server.post("/v1/decisions/pay/batch", {"requests": requests}).json()["answers"]
    assert [each["outcome"] for each in answers] == ["approve", "approve", "decline"]
    wait_until(lambda: len(records(tael, tmp_path / "state", "--shadows")) == 3)
    shadows = records(tael, tmp_path / "state", "--shadows")
    assert [each["reasons"][0]["code"] for each in shadows] == ["low", "low", "out"]
    assert len(bureau.calls) == 2
    trial = server.post("/v1/decisions/pay/dry-run", {"inputs": {"ssn": "b", "age": 30}}).json()
    assert (trial["outcome"], trial["notes"]) == ("approve", {"tries": "incomplete"})

    cases = """
      - {name: young, inputs: {ssn: a, age: 17}, expect: {outcome: decline, reasons: [out]}}
      - {name: low, inputs: {ssn: a, age: 30}, features: {score: 1, debt: 0},
         expect: {outcome: decline, reasons: [low]}}
      - {name: away, inputs: {ssn: a, age: 30},
         expect: {outcome: review, fallback: late_feature}}
    """
    tael("test", make_folder(tmp_path / "tested", text, {"tests/cases.yaml": cases}))
    assert len(bureau.calls) == 3


def test_mutual_tls(tael, bureau, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=b"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command, *names], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    accept = bureau.get_request
    bureau.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), None)

    def outcome(settings):
        yaml = LENDING.replace("URL", bureau.url.replace("http", "https"))
        files = {"cert.pem": certificate.read_text()}
        folder = make_folder(tmp_path / "pay", yaml.replace("timeout: 30s", settings), files)
        env = SECRET | {"TAEL_SECRET_KEY": key.read_text()}
        request = b'{"inputs": {"ssn": "a", "age": 30}}'
        return json.loads(tael("decide", folder, "-", stdin=request, env=env).stdout)["outcome"]

    own = 'certificate: cert.pem, key: "${KEY}"'
    assert outcome(f"authority: cert.pem, {own}") == "approve"
    assert outcome(own) == outcome("authority: cert.pem") == "review"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("${TOKEN}", "hidden-word", "a folder holds no secret"),
        ("${TOKEN}", "${TOKEN", "names a secret as"),
        ("${TOKEN}", "$${TOKEN", "names a secret as"),
        ("${TOKEN}", "${PATH}", "TAEL_SECRET_PATH, which is not set"),
        ("URL", "http://me:hidden-word@127.0.0.1:1", "with no user"),
        ("URL", "http://{ssn}.example", "'url' is"),
        ("URL", "file:///etc", "'url' is"),
        ("/people/{ssn}", "{ssn}", "begins with / or ?"),
        ("/people/{ssn}", "/people?key=${TOKEN}", "TOKEN"),
        ("from: bureau", "from: burea", "did you mean 'bureau'"),
    ],
)
def test_what_cannot_be_safe_is_refused(tael, tmp_path, old, new, message):
    yaml = LENDING.replace(old, new).replace("URL", "http://127.0.0.1:1")
    refusal = tael.refusal("decide", make_folder(tmp_path, yaml), "-", stdin=b"{}", env=SECRET)
    assert message in refusal and "hidden-word" not in refusal


ACCOUNTS = """
    name: pay
    inputs: {who: string}
    sources:
      core: {url: "URL", timeout: 20s, connections: 3}
    features:
      QUERIES
    otherwise: approve
    service: {on_failure: review}
"""


def accounts(url, *features):
    return ACCOUNTS.replace("URL", url).replace("QUERIES", "\n      ".join(features))


def test_a_query_takes_values_and_keeps_their_types(tael, postgres, tmp_path):
    who = "x'; DROP TABLE accounts; --"
    postgres("CREATE TABLE accounts (who text, due numeric, shut bool, at timestamptz, n int)")
    postgres("INSERT INTO accounts VALUES (%s, 1024.13, true, '2026-03-01 10:30+01', null)", who)
    postgres("INSERT INTO accounts (who) VALUES ('twin'), ('twin')")
    row = """from: core, query: "SELECT * FROM accounts WHERE who = {who} AND '{1}' = ARRAY[1]" """
    yaml = accounts(
        postgres.url,
        f"due: {{{row}}}",
        f"shut: {{{row}, type: bool}}",
        f"opened: {{{row}, field: at, type: timestamp}}",
        f"n: {{{row}}}",
        f"misspelt: {{{row}, otherwise: -1}}",
        """grade: {from: core, type: string, query: "-- It's so\\nSELECT {'A'}::char(3)"}""",
        'cast: {from: core, query: "SELECT {who}::int", otherwise: -1}',
        'write: {from: core, query: "DELETE FROM accounts RETURNING 1", otherwise: -1}',
    )
    rows = [{"who": name} for name in (who, "nobody", "twin")]
    state = tmp_path / "state"
    decide(tael, make_folder(tmp_path / "pay", yaml), *rows, flags=["--state", state])
    found, nobody, twin = records(tael, state)
    assert found["features"] == {
        "due": 1024.13,
        "shut": True,
        "opened": "2026-03-01T09:30:00Z",
        "n": None,
        "grade": "A",
    } | dict.fromkeys(["misspelt", "cast", "write"], -1)
    flaws = {"n": "absent", "misspelt": "invalid", "cast": "invalid", "write": "unreachable"}
    assert found["notes"] == flaws
    assert (nobody["notes"]["due"], twin["notes"]["due"]) == ("absent", "invalid")
    assert postgres.count("accounts") == 3

    for text, message in [
        (yaml.replace("= {who}", "= '{who}'"), "outside quotes"),
        (yaml.replace("= {who}", "LIKE '{who + who}%'"), "outside quotes"),
        (yaml.replace("WHERE who", "-- folded WHERE who"), "outside quotes and comments"),
        (yaml.replace("tael@", "tael:word@"), "holds no password"),
    ]:
        assert message in tael.refusal("check", make_folder(tmp_path / "bad", text))


def test_queries_share_a_pool_and_outlast_a_restart(serve, postgres, tmp_path):
    query = 'n: {from: core, query: "SELECT {who}::int FROM pg_sleep(0.02)", cache: off}'
    yaml = accounts(postgres.url, query) + "    outputs: {n: n}\n"
    server = serve(make_folder(tmp_path / "pay", yaml), "--state", tmp_path / "state")
    for numbers in (range(30), range(30, 60)):
        with ThreadPoolExecutor(10) as pool:
            answers = pool.map(lambda i: ask(server, str(i), who=str(i))["outputs"], numbers)
            assert list(answers) == [{"n": i} for i in numbers]
        assert 1 < postgres.count("pg_stat_activity WHERE application_name = 'tael'") <= 3
        postgres.server.stop()
        assert ask(server, f"away{numbers[0]}", who="1")["outcome"] == "review"
        postgres.server.start()


@pytest.mark.parametrize("scheme", ["http", "postgresql"])
def test_a_source_that_says_nothing_times_out(tael, tmp_path, scheme):
    asked = "get: /" if scheme == "http" else "query: SELECT 1"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        yaml = accounts(url, f"n: {{from: core, {asked}}}").replace("20s", "100ms")
        (answer,) = decide(tael, make_folder(tmp_path, yaml), {"who": "a"})
    assert answer["notes"] == {"n": "unreachable"}
