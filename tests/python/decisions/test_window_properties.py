"""Every store, and the backfill, give the bits of a plain recomputation."""

import base64
import csv
import io
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from decisions import PAYMENTS, decide, make_folder, records, replayed
from plain_windows import EVERY_WINDOW, features_of, made_up_payments
from redis_groups import RedisCluster

NAMES = list(features_of(made_up_payments(0, 1)[0], []))


def requests(payments):
    return [{"id": each.id, "inputs": each.inputs} for each in payments]


def assert_same(found, expected, id):
    found = found | {"recent": found["recent"].split(":")[1]}
    assert {name: found[name] for name in NAMES} == expected, id


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("store", "encrypts"),
    [("embedded", False), ("embedded", True), ("redis", False), ("cluster", True)],
)
def test_a_store_gives_the_plain_bits_through_restarts_and_erasures(
    tael, tmp_path, redis, store, encrypts, request
):
    url = redis.url
    if store == "cluster":
        cluster = RedisCluster(tmp_path / "cluster")
        request.addfinalizer(cluster.stop)
        url = cluster.url
    (tmp_path / "key").write_text("5a" * 32)
    state = ["--state", tmp_path / "state", *(["--key-file", tmp_path / "key"] * encrypts)]
    flags = [*state, *(["--store", "redis", "--redis", url] * (store != "embedded"))]
    folder = make_folder(tmp_path / "pay", EVERY_WINDOW)
    payments = made_up_payments(len(store) + encrypts, 900)

    known, expected, erased = {}, {}, set()
    for part, customer in [(payments[:600], "c3"), (payments[600:], None)]:
        part = [each for each in part if each.id not in erased]
        decide(tael, folder, *requests(part), flags=flags)
        for each in part:
            if each.id not in known:
                expected[each.id] = features_of(each, known.values())
                known[each.id] = each
        if customer:
            erased = {id for id, each in known.items() if each.card == customer}
            known = {id: each for id, each in known.items() if id not in erased}
            tael("log", "erase", "--customer", customer, *state)

    logged = [record for record in records(tael, *state[1:]) if "erased" not in record]
    assert erased and [record["id"] for record in logged] == list(known)
    for record in logged:
        assert_same(record["features"], expected[record["id"]], record["id"])
    assert set(replayed(tael, *state[1:])) == {"same", "erased"}
    assert "is sound" in tael("log", "verify", *state).stdout


def test_the_store_in_memory_gives_the_plain_bits(tael, tmp_path):
    outputs = "    outputs: {" + ", ".join(f"{name}: {name}" for name in NAMES) + "}"
    payments = list(dict.fromkeys(made_up_payments(1, 900)))
    answers = decide(tael, make_folder(tmp_path, EVERY_WINDOW + outputs), *requests(payments))
    for place, (each, answer) in enumerate(zip(payments, answers, strict=True)):
        assert_same(answer["outputs"], features_of(each, payments[:place]), each.id)


def test_a_dry_run_gives_the_plain_bits(serve, tmp_path, redis):
    """Its inputs are members of an object, and its shop is busy."""
    yaml = re.sub(r"\b(?<!\.)(card|shop|amount)\b(?!:)", r"paid.\1", EVERY_WINDOW)
    yaml = yaml.replace("{card: string,", "{paid: {type: object, of: {card: string,")
    yaml = yaml.replace("optional number,", "optional number}},")
    outputs = "    outputs: {" + ", ".join(f"{name}: {name}" for name in NAMES) + "}"
    folder = make_folder(tmp_path / "pay", yaml + outputs)
    payments = list(dict.fromkeys(made_up_payments(4, 200)))
    for store in ("embedded", "redis"):
        server = serve(folder, "--state", tmp_path / store, "--store", store, "--redis", redis.url)
        for place, each in enumerate(payments):
            paid = each.inputs
            request = {"id": each.id, "inputs": {"time": paid.pop("time"), "paid": paid}}
            if place > 170:
                answer = server.post("/v1/decisions/pay/dry-run", request).json()
                assert_same(answer["outputs"], features_of(each, payments[:place]), each.id)
            assert server.post("/v1/decisions/pay", request).status == 200


def as_table(payments):
    text = io.StringIO()
    writer = csv.DictWriter(text, ["id", "card", "shop", "amount", "time", "result"])
    writer.writeheader()
    writer.writerows({"id": each.id, "result": each.outcome} | each.inputs for each in payments)
    return text.getvalue().encode()


def as_cell(value):
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else value


@pytest.mark.sanitized
@pytest.mark.parametrize("order", ["time", "arrival"])
@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("how", [["--outcome", "result", "--memory", "0"], []])
def test_a_backfill_gives_the_plain_bits(tael, tmp_path, order, repeats, how):
    payments = made_up_payments(2, 500)
    payments = payments if repeats else list(dict.fromkeys(payments))
    command = ["backfill", make_folder(tmp_path, EVERY_WINDOW), "-", "--order", order, *how]
    command += ["--tensors", tmp_path, "-o", "-"]
    rows = list(csv.DictReader(io.StringIO(tael(*command, stdin=as_table(payments)).stdout)))
    values, ages, mask = (np.load(tmp_path / f"recent.{p}.npy") for p in ("values", "ages", "mask"))
    places = range(len(payments))
    known = {}
    for place in sorted(places, key=lambda at: payments[at].time) if order == "time" else places:
        each = payments[place]
        expected = features_of(each, [other for other in known.values() if other != each])
        known.setdefault(each.id, each)
        recent = np.column_stack([ages[place], values[place]])[mask[place] == 1]
        assert base64.b64encode(recent.tobytes()).decode() == expected.pop("recent")
        found = {
            name: float(cell) if cell and name not in ("known", "last") else cell
            for name, cell in rows[place].items()
            if name != "id"
        }
        assert found == {name: as_cell(value) for name, value in expected.items()}, each.id


@pytest.mark.parametrize("store", ["embedded", "redis"])
def test_loaded_history_gives_the_plain_bits(tael, tmp_path, redis, store):
    payments = list(dict.fromkeys(made_up_payments(3, 2700)))[:2500]
    folder = make_folder(tmp_path / "pay", EVERY_WINDOW)
    flags = ["--state", tmp_path / "state", "--store", store, "--redis", redis.url]
    tael("backfill", folder, "-", "--outcome", "result", *flags, stdin=as_table(payments[:2450]))
    decide(tael, folder, *requests(payments[2450:]), flags=flags)
    logged = records(tael, tmp_path / "state")
    for place, record in zip(range(2450, len(payments)), logged, strict=True):
        assert_same(record["features"], features_of(payments[place], payments[:place]), place)


def test_distinct_values_are_exact_as_minutes_become_crowded_and_empty_again(tael, tmp_path):
    """A state folder counts only a crowded minute by the second."""
    yaml = """
        name: pay
        inputs: {card: string, shop: string, time: timestamp}
        features: {cards: {distinct: card, by: shop, window: 150s}}
        otherwise: approve
        outputs: {cards: cards}
    """
    folder, state = make_folder(tmp_path / "pay", yaml), tmp_path / "state"
    random = np.random.default_rng(5)
    gaps = random.integers(1, 8, 3000) * np.repeat([1, 8, 1], 1000)
    times = 1_700_000_000 + np.cumsum(gaps) / 32
    cards = random.integers(1500, size=len(times))
    rows = [{"card": f"c{c}", "shop": "s", "time": t} for c, t in zip(cards, times, strict=True)]
    found = []
    for first in range(0, len(rows), 100):  # Each start counts afresh, from the index.
        part = ({"id": str(at), "inputs": rows[at]} for at in range(first, first + 100))
        answers = decide(tael, folder, *part, flags=["--state", state])
        found += [answer["outputs"]["cards"] for answer in answers]
    starts = np.searchsorted(times, times - 150, side="right")
    assert found == [len(set(cards[start : at + 1])) for at, start in enumerate(starts)]
    with closing(sqlite3.connect(state / "state.db")) as database:
        minutes = "SELECT count(DISTINCT time / 60000000) FROM last_seen WHERE width = ?"
        crowded, every = (database.execute(minutes, [w]).fetchone()[0] for w in (10**6, 6 * 10**7))
    assert 0 < crowded < every


def test_a_sequence_is_padded_before_its_oldest_event(tael, tmp_path):
    yaml = """
        inputs: {card: string, amount: number, time: timestamp}
        features: {recent: {sequence: [amount, amount > 1], events: 3, by: card, window: 1h}}
        otherwise: approve
    """
    rows = "".join(f"a,{n},2023-01-01T00:00:0{n * n}Z\n" for n in range(4))
    table = f"card,amount,time\n{rows}".encode()
    tael("backfill", make_folder(tmp_path / "d", yaml), "-", "--tensors", tmp_path, stdin=table)
    values, ages, mask = (np.load(tmp_path / f"recent.{p}.npy") for p in ("values", "ages", "mask"))
    assert mask.tolist() == [[0, 0, 1], [0, 1, 1], [1, 1, 1], [1, 1, 1]]
    assert ages.tolist() == [[0, 0, 0], [0, 1, 0], [4, 3, 0], [8, 5, 0]]
    assert values[[1, 3]].tolist() == [[[0, 0], [0, 0], [1, 0]], [[1, 0], [2, 1], [3, 1]]]


def test_an_id_that_went_through_floats_is_the_same_key(tael, tmp_path):
    yaml = PAYMENTS.replace("{sum: amount, by: card,", "{distinct: card, by: amount,")
    cards = ["12345", "12345.0", "12345.00", "x.0", "x"]
    answers = decide(tael, make_folder(tmp_path, yaml), *({"card": c, "amount": 1} for c in cards))
    found = [(each["outputs"]["seen"], each["outputs"]["spent"]) for each in answers]
    assert found == [(1, 1), (2, 1), (1, 2), (1, 3), (1, 4)]
    table = "card,amount,time\n" + "".join(f"{card},1,2023-01-01\n" for card in cards)
    lines = tael("backfill", tmp_path, "-", stdin=table.encode()).stdout.split()[1:]
    assert [tuple(map(int, line.split(",")[1:])) for line in lines] == found
