"""Building with the gate, deciding and backfilling, from Python."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

from tael import Decision, Error, InputError, backfill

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


def test_scoring_loads_no_database():
    program = f"""import tael; tael.load({str(CREDIT / "model.json")!r})
print(open("/proc/self/maps").read())"""
    mapped = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT / "build/python")
    assert b"_native" in mapped and b"sqlite" not in mapped and b"nghttp2" not in mapped
