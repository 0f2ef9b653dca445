"""The backfill's passes over keys give what one row at a time gives, however the work is split."""

import numpy as np
import pandas as pd
import pytest
from decisions import PAYMENTS, make_folder

pytestmark = pytest.mark.sanitized

# With no --outcome, its last window makes a backfill decide the rows one at a time.
EVERYTHING = """
    event: payments
    inputs:
      card: optional string
      paid: {type: object, of: {amount: number, shop: string}}
      tags: {type: list, of: string}
      days: integer
    time: arrival
    events: {refunds: {card: string, amount: number, time: timestamp}}
    features:
      limit: {table: limits.csv, by: card, updated: since, otherwise: 0}
      period: duration(string(days) + 'd')
      spent: {sum: paid.amount, by: card, window: 5d, length: period}
      tagged: {count: payments, by: [card, paid.shop], window: 2d, where: "'x' in tags"}
      shop: {first: paid.shop, by: card, window: 3d}
      back: {sum: amount, of: refunds, by: card, window: 9d}
      when: {last: time, of: refunds, by: card, window: 9d}
      room: limit - spent + back + size(tags)
      whole: tagged.complete && back.complete
      declines: {count: payments, by: card, window: 1d, where: outcome == 'decline'}
    rules: [{when: paid.amount > 80, then: decline, reason: large}]
    otherwise: approve
    service: {on_late_feature: rules_alone}
"""


def test_keys_give_what_rows_give(tael, tmp_path):
    random, count = np.random.default_rng(0), 1500

    def events():
        times = 1.7e9 + 3600 * random.integers(500, size=count)
        cards = random.choice(["", *"abcdefg"], count)
        return pd.DataFrame(
            {"card": cards, "amount": random.integers(9000, size=count) / 100}
        ), times

    payments, times = events()
    payments = payments.rename(columns={"amount": "paid.amount"}).assign(
        at=times,
        tags=random.choice(["[]", '["x", "y"]'], count),
        days=random.integers(7, size=count),
    )
    payments["paid.shop"] = random.choice(list("pqr"), count)
    payments["result"] = np.where(payments["paid.amount"] > 80, "decline", "approve")
    again = payments[::20].assign(at=times[::20] + 7200)  # These keep the time of the first.
    pd.concat([payments, again]).to_csv(tmp_path / "payments.csv", index_label="id")
    refunds, times = events()
    refunds = refunds.assign(time=times, known=times + 3600 * random.integers(50, size=count))
    refunds[refunds.card != ""].to_csv(tmp_path / "refunds.csv", index=False)
    limits = {"limits.csv": "card,limit,since\na,500,2023-01-01\na,900,2023-11-25\n"}

    command = [
        "backfill",
        make_folder(tmp_path / "d", EVERYTHING, limits),
        tmp_path / "payments.csv",
    ]
    command += ["--events", f"refunds={tmp_path / 'refunds.csv'}", "--time=at", "--arrived=known"]
    by_row = tael(*command).stdout
    assert ",true," in by_row and ",false," in by_row
    assert tael(*command, "--outcome", "result").stdout == by_row


def test_threads_and_memory_change_nothing(tael, tmp_path):
    """The file has several blocks, and comes in no order."""
    random, count = np.random.default_rng(1), 12_000
    times = 1_700_000_000 + 60 * random.permutation(count)
    table = pd.DataFrame({"card": random.integers(50, size=count), "amount": 2, "time": times})
    table.assign(remark="x" * 100).to_csv(tmp_path / "history.csv", index_label="id")
    command = ["backfill", make_folder(tmp_path / "d", PAYMENTS), tmp_path / "history.csv"]
    alone = tael(*command, "--threads", 1).stdout
    spent = [int(line.split(",")[2]) for line in alone.split()[1:]]
    assert spent == (2 * table.groupby("card").time.rank()).tolist()
    assert tael(*command, "--threads", 3, "--memory", 0).stdout == alone
    nowhere = {"TMPDIR": str(tmp_path / "nowhere")}
    assert "TMPDIR" in tael.refusal(*command, "--memory", 0, env=nowhere)


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ("p,a,1,2023-01-01,\np,a,2,2023-01-01,", [], "line 3: this id was used with other inputs"),
        ("p,a,1,2023-01-01,DECLINE", ["--outcome", "result"], "line 2: column 'result' holds"),
        ("p,a,1,2023-01-01,", ["--outcome", "verdict"], "no column of outcomes, 'verdict'"),
        ("p,a,1,2023-02-30T00:00:00Z,", [], "must be a time"),
        ("p,a,1e19,2023-01-01,", [], "a window takes numbers under"),
        ("p,,1,2023-01-01,", [], "'card' is missing"),
    ],
)
def test_a_wrong_row_is_named(tael, tmp_path, rows, flags, message):
    table = f"id,card,amount,time,result\n{rows}\n".encode()
    folder = make_folder(tmp_path, PAYMENTS)
    assert message in tael.refusal("backfill", folder, "-", *flags, stdin=table)


@pytest.mark.parametrize("loads", [False, True])
def test_two_files_that_overlap_need_ids(tael, tmp_path, loads):
    yaml = """
        event: payments
        inputs: {card: string, time: timestamp}
        events: {refunds: {card: string, time: timestamp}}
        features: {back: {count: refunds, by: card, window: 90d}}
        otherwise: approve
    """
    command = ["backfill", make_folder(tmp_path / "d", yaml), "-"]
    command += ["--state", tmp_path / "state"] * loads
    for name, days in {"a": "12", "b": "23"}.items():
        rows = "".join(f"r{day},c,2023-01-0{day}\n" for day in days)
        (tmp_path / name).write_text("number,card,time\n" + rows)
        command += ["--events", f"refunds={tmp_path / name}"]
    payments = b"id,card,time\np,c,2023-01-09\n"
    assert "count twice" in tael.refusal(*command, stdin=payments)
    for name in "ab":
        (tmp_path / name).write_text((tmp_path / name).read_text().replace("number", "id"))
    assert loads or tael(*command, stdin=payments).stdout.split()[1] == "p,3"
