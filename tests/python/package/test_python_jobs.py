"""Building with the gate, deciding and backfilling, from Python."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from program import ROOT
from served_models import write_onnx
from small_networks import tower

from tael import Decision, Error, GateError, InputError, backfill, build, compare, load, report

CREDIT = ROOT / "examples/credit"
REQUEST = json.loads((CREDIT / "request.json").read_text())
CARDS = """
name: cards
inputs: {card: string, amount: number, time: timestamp}
event: payments
events:
  chargebacks: {card: string, time: timestamp}
features:
  spent: {sum: amount, by: card, window: 1d}
  disputes: {count: chargebacks, by: card, window: 30d}
rules:
  - {when: disputes > 0, then: review}
otherwise: approve
"""


@pytest.fixture
def cards(tmp_path):
    (tmp_path / "cards").mkdir()
    (tmp_path / "cards/decision.yaml").write_text(CARDS)
    return tmp_path / "cards"


def test_a_decision_is_the_commands_and_replays(tael, tmp_path):
    expected = json.loads(tael("decide", CREDIT, CREDIT / "request.json").stdout)
    row = pd.DataFrame([REQUEST["inputs"]]).iloc[0]
    with Decision(CREDIT, state=tmp_path / "state") as credit:
        assert credit.decide(row, id=REQUEST["id"]) == expected
        assert credit.decide(REQUEST["inputs"], id=REQUEST["id"]) == expected
        with ThreadPoolExecutor(3) as pool:
            answers = list(pool.map(credit.decide, [row] * 6))
        with pytest.raises(InputError, match="AGE"):
            credit.decide(REQUEST["inputs"] | {"AGE": pd.NA})
    with pytest.raises(InputError, match="closed"):
        credit.decide(row)

    records = tael("log", "export", "--state", tmp_path / "state").stdout.splitlines()
    ids = {REQUEST["id"], *(answer["id"] for answer in answers)}
    assert len(ids) == 7 and ids <= {json.loads(record)["id"] for record in records}
    tael("replay", "--state", tmp_path / "state")


def test_events_reach_windows(cards):
    now = pd.Timestamp.now("UTC")
    payment = {"card": "a", "amount": np.float32(5), "time": now}
    with Decision(cards) as decision:
        assert decision.decide(payment)["outcome"] == "approve"
        decision.add_event("chargebacks", {"card": "a", "time": now - pd.Timedelta("1h")})
        assert decision.decide(payment)["outcome"] == "review"
        with pytest.raises(InputError, match="refunds"):
            decision.add_event("refunds", {})


def test_backfill_takes_and_gives_frames(cards):
    times = pd.to_datetime(["2026-03-03 00:00", "2026-03-01 00:00", "2026-03-01 12:00"], utc=True)
    payments = pd.DataFrame(
        {"id": ["003", "001", "002"], "card": "a", "amount": [4, 0.1, 0.2], "time": times},
        [7, 8, 9],
    )
    lost = pd.DataFrame({"card": ["a"], "time": [pd.Timestamp("2026-03-02", tz="UTC")]})
    features = backfill(cards, payments, events={"chargebacks": lost})
    assert list(features.index) == [7, 8, 9] and list(features.id) == ["003", "001", "002"]
    assert list(features.disputes) == [1, 0, 0]
    assert list(features.spent) == pytest.approx([4, 0.1, 0.3])
    with pytest.raises(Error, match="amount"):
        backfill(cards, payments.drop(columns="amount"))


def test_messages_name_keywords_and_not_flags(cards, tmp_path):
    (tmp_path / "key").write_text("ab" * 32)
    with Decision(cards, state=tmp_path / "state", key_file=tmp_path / "key"):
        pass
    with pytest.raises(InputError, match=r"give its key with key_file$"):
        Decision(cards, state=tmp_path / "state")


def test_scoring_loads_no_database():
    program = f"""import tael; tael.load({str(CREDIT / "model.json")!r})
print(open("/proc/self/maps").read())"""
    mapped = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT / "build/python")
    assert b"_native" in mapped and b"sqlite" not in mapped and b"nghttp2" not in mapped


def test_building_passes_or_fails_the_gate(tmp_path):
    random = np.random.default_rng(0)
    write_onnx(
        tmp_path / "model.onnx",
        """g (float[n, 64] x) => (float[n, 1] y)
        {a = MatMul(x, w) b = Relu(a) c = MatMul(b, v) y = Sigmoid(c)}""",
        w=random.normal(0, 0.1, (64, 64)).astype(np.float32),
        v=random.normal(0, 0.1, (64, 1)).astype(np.float32),
    )
    model = load(tmp_path / "model.onnx")
    x = random.normal(size=(4000, 64)).astype(np.float32)
    scores = model.predict(x)
    bad = (random.random(len(x)) < scores).astype(int)
    frame = pd.DataFrame(x).add_prefix("x_").assign(bad=bad)
    for data, label in [(x, bad), (frame, "bad")]:
        small = build(model, tmp_path / "small.tael", precision="fp16", data=data, label=label)
        assert 0 < np.abs(small.predict(x) - scores).max() < 0.02
        assert small.facts["gate"].startswith("passed")
    with pytest.raises(GateError, match="no engine was written"):
        build(model, tmp_path / "none.tael", precision="int8", pin="*=int4", data=x, max_shift=1e-7)
    assert not (tmp_path / "none.tael").exists()
    with pytest.raises(FileNotFoundError, match="absent"):
        build(tmp_path / "absent.onnx", tmp_path / "none.tael")
    with pytest.raises(InputError, match="no setting 'colour'"):
        build(model, tmp_path / "none.tael", colour="red")


def test_a_frame_with_no_names_takes_an_array_of_labels(tmp_path, caplog):
    x = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
    model = tower(tmp_path / "model.onnx", [1] * 4)
    build(model, tmp_path / "a.tael", precision="bf16", data=pd.DataFrame(x), label=x[:, 0] > 0)
    assert "loss of AUC" in caplog.text
    with pytest.raises(Error, match=r"a\.tael: this engine"):
        build(tmp_path / "a.tael", tmp_path / "b.tael", precision="int8")


def test_missing_text_and_durations_from_pandas(tmp_path):
    inputs = "inputs: {job: optional string, term: duration}\n"
    (tmp_path / "decision.yaml").write_text(
        inputs + "otherwise: ok\noutputs: {job: job, term: term}"
    )
    row = pd.DataFrame({"job": [float("nan")], "term": [pd.Timedelta(hours=1)]}).iloc[0]
    with Decision(tmp_path) as decision:
        assert decision.decide(row)["outputs"] == {"job": None, "term": "3600s"}


def test_compare_and_report_give_what_the_commands_print(tael, tmp_path):
    table, state = CREDIT / "applicants.csv", tmp_path / "state"
    printed = tael("compare", CREDIT, CREDIT, table, "--json").stdout
    printed = json.loads(printed.replace("--time", "time"))
    assert compare(CREDIT, CREDIT, pd.read_csv(table)) == printed and printed["requests"] == 6

    tael("decide", CREDIT, table, "--state", state)
    labels = pd.read_csv(table)[["id"]].assign(label=[0, 1] * 3)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    flags = [
        "--labels",
        tmp_path / "labels.csv",
        "--bins",
        3,
        "--as-of",
        "2099-01-01",
        "--maturity",
        0,
    ]
    printed = json.loads(tael("report", "--state", state, *flags).stdout)
    assert report(state, labels=labels, bins=3, as_of="2099-01-01", maturity=0) == printed
    assert printed["labelled"] == 6
    with pytest.raises(Error, match="no setting 'binz'"):
        report(state, binz=3)


def test_a_report_takes_the_commands_groups_and_settings(tael, tmp_path):
    table, state = CREDIT / "applicants.csv", tmp_path / "state"
    tael("decide", CREDIT, table, "--state", state)
    people = pd.read_csv(table)[["id"]].assign(sex=["f", "m"] * 3, label=[0, 1, 1] * 2)
    people.to_csv(tmp_path / "people.csv", index=False, sep="@")
    settings = {
        "by": "sex",
        "reference": "sex=m",
        "min_group": 2,
        "approve": "review",
        "maturity": "0",
        "as_of": "2099-01-01T00:00:00Z",
        "capacity": "50%",
        "amount": "LIMIT_BAL",
        "labels": tmp_path / "people.csv",
        "labels_delimiter": "@",
    }
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    groups = "--groups", tmp_path / "people.csv", "--groups-delimiter", "@"
    printed = json.loads(tael("report", "--state", state, *groups, *flags).stdout)
    assert report(state, groups=people, **settings) == printed and printed["groups"]


def test_swaps_come_as_a_frame_or_as_parquet(tael, tmp_path):
    table, lenient = CREDIT / "applicants.csv", shutil.copytree(CREDIT, tmp_path / "lenient")
    policy = (CREDIT / "decision.yaml").read_text()
    (lenient / "decision.yaml").write_text(policy.replace("then: decline", "then: review"))
    swaps = compare(CREDIT, lenient, table, swaps=True).swaps
    assert set(zip(swaps.old, swaps.new, strict=True)) == {("decline", "review")}
    tael("compare", CREDIT, lenient, table, "--swaps", tmp_path / "swaps.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "swaps.parquet"), swaps)


@pytest.mark.parametrize(
    ("cell", "setting"), [("33%", "percent"), ("$9,800", "currency"), ("Y", "yes_no")]
)
def test_predict_names_the_setting_that_reads_a_cell(cell, setting):
    rows = pd.read_csv(CREDIT / "reference.csv").assign(PAY_2=cell)
    with pytest.raises(InputError, match=f"'PAY_2'.*tael.score reads it, given {setting}"):
        load(CREDIT / "model.json").predict(rows)
