"""tael deploy, on one server and on a fleet that shares a real Redis."""

import base64
import hashlib
import os
import shutil
import subprocess

import pytest
from decisions import PAYMENTS, ask, bytes_in, kill, make_folder, records, replayed
from servers import wait_until

pytestmark = pytest.mark.sanitized

PAY = "/v1/decisions/pay"
STRICT = PAYMENTS.replace("amount > 1000", "amount > 10")
GUARDED = "    service: {needs_second_key: true}\n"


def url_of(server):
    return f"127.0.0.1:{server.ports['http']}"


def deploy(tael, folder, server, *flags):
    return tael("deploy", folder, "--to", url_of(server), *flags).stdout


def standing(server):
    described = server.get(PAY).json()
    return {key: described.get(key) for key in ("live", "canary", "share", "shadows", "previous")}


def declined(server, prefix, count=200):
    answers = [ask(server, f"{prefix}{i}", card=f"c{i}", amount=50) for i in range(count)]
    return sum(answer["outcome"] == "decline" for answer in answers)


def as_upload(files, **members):
    return {"files": {k: base64.b64encode(v).decode() for k, v in files.items()}, **members}


@pytest.fixture
def folders(tmp_path):
    return make_folder(tmp_path / "v1", PAYMENTS), make_folder(tmp_path / "v2", STRICT)


@pytest.fixture
def replica(serve, redis, tmp_path):
    def start(folder, name, *flags):
        shared = ["--store", "redis", "--redis", redis.url, "--threads", 1]
        return serve(*([folder] if folder else []), "--state", tmp_path / name, *shared, *flags)

    return start


def test_a_version_goes_from_shadow_to_live_without_the_folder_being_touched(
    tael, serve, folders, tmp_path
):
    state = tmp_path / "state"
    server = serve(folders[0], "--state", state)
    assert "is a shadow" in deploy(tael, folders[1], server, "--as", "shadow")
    assert declined(server, "a", 20) == 0
    assert "for 25% of" in deploy(tael, folders[1], server, "--as", "canary", "--share", 0.25)
    assert 25 < declined(server, "b") < 80
    assert server.post(f"{PAY}/promote").status == 200
    before = standing(server)
    server.stop()
    shutil.rmtree(folders[1])

    server = serve(folders[0], "--state", state)
    assert standing(server) == before
    assert declined(server, "c", 20) == 20
    assert set(replayed(tael, state)) == {"same"}
    notes = [note for note in records(tael, state, "--notes") if note["note"] == "deployment"]
    assert [note["by"]["name"] for note in notes] == ["the folder"] + 3 * ["localhost"]


@pytest.mark.parametrize("crashes", [False, True])
def test_a_restart_does_not_put_a_staged_edit_live(serve, folders, tmp_path, crashes):
    flags = ["--state", tmp_path / "state"]
    server = serve(folders[0], *flags)
    make_folder(folders[0], STRICT)
    kill(serve, server) if crashes else server.stop()
    server = serve(folders[0], *flags)
    assert declined(server, "a", 5) == 0
    assert "tael deploy" in server.log
    server.stop()

    server = serve(folders[0], *flags, "--model-control-mode", "poll")
    assert declined(server, "b", 5) == 5
    assert server.post(f"{PAY}/rollback").status == 200
    server.stop()
    server = serve(folders[0], *flags, "--model-control-mode", "poll")
    assert declined(server, "c", 5) == 0


def test_an_edit_of_a_stopped_servers_folder_goes_live_unless_that_was_withdrawn(
    serve, folders, tmp_path
):
    flags = ["--state", tmp_path / "state"]
    serve(folders[0], *flags).stop()
    server = serve(make_folder(folders[0], STRICT), *flags)
    assert declined(server, "a", 5) == 5
    server.post(f"{PAY}/rollback")
    server.stop()
    server = serve(make_folder(folders[0], STRICT + "# A comment.\n"), *flags)
    assert declined(server, "b", 5) == 0


def test_a_lone_server_that_is_given_another_folder_serves_that(serve, folders, tmp_path):
    serve(folders[0], "--state", tmp_path / "state").stop()
    assert declined(serve(folders[1], "--state", tmp_path / "state"), "a", 5) == 5


def test_a_flag_stages_a_canary_once_and_takes_it_along_when_it_goes(serve, folders, tmp_path):
    plain = [folders[0], "--state", tmp_path / "state"]
    flagged = [*plain, "--canary", folders[1], "--canary-share", 0.5]
    for flags, has_canary in [(flagged, True), (flagged, True), (plain, False), (flagged, True)]:
        server = serve(*flags)
        assert (standing(server)["canary"] is not None) == has_canary
        server.stop()
    server = serve(*flagged)
    server.post(f"{PAY}/rollback")
    server.stop()
    assert standing(serve(*flagged))["canary"] is None


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"../outside.txt": b"x"}, "not a plain name"),
        ({"lists/../../outside.txt": b"x"}, "not a plain name"),
        ({"/outside.txt": b"x"}, "not a plain name"),
        ({"a\0b": b"x"}, "not a plain name"),
        ({"decision.yaml/inner": b"x"}, "clashes"),
        ({"operators.so": b"\x7fELF\x02"}, "native code"),
        ({"notes.txt": b"x"}, "does not read 'notes.txt'"),
        ({"decision.yaml": b"inputs: {a: nummer}\notherwise: approve"}, "load: decision.yaml:1"),
    ],
)
def test_an_upload_that_is_not_just_a_decision_changes_nothing(
    serve, folders, tmp_path, files, message
):
    server = serve(folders[0], "--state", tmp_path / "state")
    before = standing(server)
    whole = {"decision.yaml": (folders[1] / "decision.yaml").read_bytes()} | files
    assert message in server.post(f"{PAY}/deploy", as_upload(whole)).error(400)
    assert standing(server) == before
    assert not list(tmp_path.rglob("outside.txt"))
    assert not list((tmp_path / "state/uploads").iterdir())


def test_the_command_says_what_to_do_about_a_refusal(tael, serve, folders, tmp_path):
    server = serve(folders[0], "--state", tmp_path / "state", "--http-max-input-size", "64KiB")
    other = make_folder(tmp_path / "other", STRICT.replace("name: pay", "name: other"))
    assert "--new" in tael.attempt("deploy", other, "--to", url_of(server)).stderr
    cards = "".join(f"card-{i}\n" for i in range(400_000))
    large = make_folder(tmp_path / "large", STRICT, {"lists/cards.txt": cards})
    assert "--http-max-input-size" in tael.attempt("deploy", large, "--to", url_of(server)).stderr


def test_an_uploaded_table_lasts_as_long_as_its_version(tael, serve, folders, tmp_path):
    limit = "    features:\n      limit: {table: limits.csv, by: card}\n"
    yaml = PAYMENTS.replace("    features:\n", limit).replace("> 1000", "> limit")
    folder = make_folder(tmp_path / "v3", yaml, {"limits.csv": "card,limit\nk,7\nunseen-card,9\n"})
    state = tmp_path / "state"
    server = serve(folders[0], "--state", state)
    deploy(tael, folder, server)
    server.stop()
    server = serve(folders[0], "--state", state)
    assert ask(server, "1", card="k", amount=8)["outcome"] == "decline"
    server.post(f"{PAY}/rollback")
    wait_until(lambda: not list((state / "uploads").iterdir()))
    assert b"unseen-card" not in bytes_in(state)


def test_going_live_can_need_a_second_key(tael, serve, tmp_path):
    digests = {name: hashlib.sha256(name.encode()).hexdigest() for name in ("maker", "checker")}
    keys = "".join(
        f"\n      - {{name: {name}, sha256: {digest}, rights: [admin, score, read]}}"
        for name, digest in digests.items()
    )
    (tmp_path / "tenants.yaml").write_text(f"tenants:\n  - name: risk\n    keys:{keys}\n")
    first = make_folder(tmp_path / "v1", PAYMENTS + GUARDED)
    second = make_folder(tmp_path / "v2", STRICT)  # Leaving the setting out is no way round it.
    flags = ["--state", tmp_path / "state", "--tenants", tmp_path / "tenants.yaml"]
    server = serve(first, *flags)

    def post(key, route, body=None):
        return server.post(PAY + route, body, headers={"X-API-Key": key})

    def outcome():
        return post("maker", "", {"inputs": {"card": "k", "amount": 50}}).json()["outcome"]

    command = [tael.path, "deploy", second, "--to", url_of(server)]
    assert b"TAEL_API_KEY" in subprocess.run(command, capture_output=True).stderr
    sent = subprocess.check_output(command, env=os.environ | {"TAEL_API_KEY": "maker"}, text=True)
    assert "waits for a second key" in sent
    server.stop()
    server = serve(first, *flags)
    assert outcome() == "approve"

    version = sent.split()[2]
    assert "another must" in post("maker", "/approve", {"version": version}).error(400)
    assert "say what you approve" in post("checker", "/approve").error(400)
    as_canary = {"version": version, "as": "canary", "share": 1}
    assert "say what you approve" in post("checker", "/approve", as_canary).error(400)
    assert post("maker", "/load", as_canary).json()["proposal"]["as"] == "canary"
    assert outcome() == "approve"

    post("maker", "/load", {"version": version})
    approved = post("checker", "/approve", {"version": version}).json()
    assert approved["by"] == {"name": "checker", "key": digests["checker"][:12]}
    assert approved["proposed_by"]["name"] == "maker"
    assert outcome() == "decline"
    assert "proposal" not in post("maker", "/rollback").json()
    assert outcome() == "approve"


def test_every_replica_follows_and_a_new_one_joins_in_that_state(tael, serve, replica, folders):
    a, b = replica(folders[0], "a"), replica(folders[0], "b")
    deploy(tael, folders[1], a, "--as", "canary", "--share", 0.1)
    wait_until(lambda: standing(b) == standing(a))
    # Its own folder is the canary's, as that of a pod from a new image would be.
    c = replica(folders[1], "c", "--model-control-mode", "poll")
    assert standing(c) == standing(a)
    assert 5 < declined(c, "x") < 40
    assert len(b.get(f"{PAY}/replicas").json()) == 3

    kill(serve, a)
    assert b.post(f"{PAY}/rollback").json().get("canary") is None
    wait_until(lambda: standing(c) == standing(b))
    a = replica(folders[0], "a")
    assert standing(a) == standing(b)
    assert declined(a, "y", 50) == declined(replica(folders[1], "d"), "z", 50) == 0


def test_a_new_window_counts_the_events_of_every_replica_from_its_first_answer(
    tael, replica, folders, tmp_path
):
    a, b = replica(folders[0], "a"), replica(folders[0], "b")
    for i, amount in enumerate([1, 20, 300, 40]):
        ask([a, b][i % 2], str(i), card="k", amount=amount)
    large = "    features:\n      big: {count: payments, by: card, window: 1d, where: amount > 9}\n"
    yaml = PAYMENTS.replace("    features:\n", large).replace("{seen: seen,", "{large: big,")
    deploy(tael, make_folder(tmp_path / "v3", yaml), a)
    assert ask(a, "next", card="k", amount=1)["outputs"]["large"] == 3


def test_a_replica_that_cannot_load_a_version_stops_the_change(tael, replica, folders, tmp_path):
    a, b = replica(folders[0], "a"), replica(folders[0], "b", "--retention", "30d")
    before = standing(a)
    long_memory = make_folder(tmp_path / "v3", STRICT + "    service: {keep_ids: 90d}\n")
    refusal = tael.attempt("deploy", long_memory, "--to", url_of(a)).stderr
    assert "nothing was changed: the replica" in refusal and "--retention" in refusal
    assert standing(a) == standing(b) == before
    assert b.get("/v2/health/ready").status == 200
    deploy(tael, folders[1], b)
    wait_until(lambda: standing(a)["live"] != before["live"])


def test_changes_on_two_replicas_at_once_both_take_effect(tael, replica, folders, tmp_path):
    servers = replica(folders[0], "a"), replica(folders[0], "b")
    candidates = folders[1], make_folder(tmp_path / "v3", PAYMENTS.replace("1000", "500"))
    deploys = [
        subprocess.Popen([tael.path, "deploy", folder, "--to", url_of(server), "--as", "shadow"])
        for folder, server in zip(candidates, servers, strict=True)
    ]
    assert [each.wait() for each in deploys] == [0, 0]
    wait_until(lambda: all(len(standing(server)["shadows"]) == 2 for server in servers))


def test_the_replicas_put_back_a_deployment_that_redis_has_lost(tael, redis, replica, folders):
    a = replica(folders[0], "a")
    deploy(tael, folders[1], a)
    redis("FLUSHALL")
    wait_until(lambda: redis("EXISTS", "tael:{pay}:fleet:deployment") == b"1")
    assert standing(replica(folders[0], "b")) == standing(a)


def test_a_decision_with_no_folder_reaches_every_replica(tael, serve, replica, folders, tmp_path):
    a, b = replica(None, "a"), replica(None, "b")
    deploy(tael, folders[1], a, "--new")
    wait_until(lambda: b.get(PAY).status == 200)
    assert declined(b, "x", 3) == declined(replica(None, "c"), "y", 3) == 3
    assert "already" in tael.attempt("deploy", folders[0], "--to", url_of(b), "--new").stderr

    alone = serve("--state", tmp_path / "alone")
    deploy(tael, folders[1], alone, "--new")
    alone.stop()
    assert declined(serve("--state", tmp_path / "alone"), "z", 3) == 3
