"""Parquet, Arrow and zstd, as their own libraries write them."""

import datetime
import hashlib
import io
import json
import os
import struct
import subprocess
import zoneinfo
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost
from program import ROOT

pytestmark = pytest.mark.sanitized

CREDIT = ROOT / "examples/credit"
FRAUD = ROOT / "examples/fraud"
ROWS = 20_000


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    """A model, some rows with gaps in them, and XGBoost's own margins for those."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "amount": random.integers(0, 10**6, ROWS) / 100,
            "age": pd.array(random.integers(18, 90, ROWS), "Int16"),
            "owner": random.random(ROWS) < 0.5,
            "region": pd.Categorical(random.choice(["north", "NA", "south/west"], ROWS)),
        }
    )
    for name in ("amount", "age", "region"):
        rows.loc[random.random(ROWS) < 0.1, name] = None
    data = xgboost.DMatrix(rows, random.random(ROWS), enable_categorical=True)
    booster = xgboost.train({"max_depth": 6, "nthread": 1}, data, 5)
    model = tmp_path_factory.mktemp("loans") / "model.json"
    booster.save_model(model)
    rows.insert(0, "id", np.arange(ROWS) + 2**60)
    return model, rows, booster.predict(data, output_margin=True)


def margins_of(tael, model, table, *flags, **options):
    done = tael("score", model, table, "--id", "id", "--raw", *flags, **options)
    return pd.read_csv(io.StringIO(done.stdout), dtype={"score": np.float32})


def as_arrow(rows):
    return pa.Table.from_pandas(rows, preserve_index=False)


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=777)


def with_decimals(rows, precision):
    table = as_arrow(rows)
    amounts = [None if np.isnan(x) else Decimal(f"{x:.2f}") for x in rows["amount"]]
    kind = pa.decimal128(precision, 2) if precision <= 38 else pa.decimal256(precision, 2)
    return table.set_column(1, "amount", pa.array(amounts, kind))


def zstd_of(data):
    return pa.compress(data, "zstd", asbytes=True)


WRITERS = {
    "pandas": lambda rows, path: rows.set_axis(rows.index[::-1].to_list()).to_parquet(path),
    "row groups": lambda rows, path: rows.to_parquet(path, row_group_size=999, compression="zstd"),
    "plain text": lambda rows, path: rows.astype({"region": object}).to_parquet(path),
    "polars": lambda rows, path: pl.from_pandas(rows).write_parquet(path),
    "decimal": lambda rows, path: pq.write_table(with_decimals(rows, 12), path),
    "wide decimal": lambda rows, path: pq.write_table(with_decimals(rows, 50), path),
    "feather": lambda rows, path: rows.to_feather(path),
    "polars ipc": lambda rows, path: pl.from_pandas(rows).write_ipc(path),
    "stream": lambda rows, path: write_stream(as_arrow(rows), path),
    "zstd": lambda rows, path: path.write_bytes(
        zstd_of(rows[:9].to_csv(index=False).replace(",\n", ',""\n').encode())
        + zstd_of(rows[9:].to_csv(index=False, header=False).encode())
    ),
    "parquet in zstd": lambda rows, path: path.write_bytes(zstd_of(rows.to_parquet())),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_gives_the_librarys_bits(tael, loans, tmp_path, writer):
    model, rows, margins = loans
    WRITERS[writer](rows, tmp_path / "rows")
    scored = margins_of(tael, model, tmp_path / "rows", "--threads", 4)
    assert scored["id"].tolist() == rows["id"].tolist()
    np.testing.assert_array_equal(scored["score"], margins)


def test_parquet_through_a_pipe(tael, loans):
    model, rows, margins = loans
    np.testing.assert_array_equal(
        margins_of(tael, model, "-", stdin=rows.to_parquet())["score"], margins
    )


def test_a_folder_with_partitions(tael, loans, tmp_path):
    model, rows, margins = loans
    folder = tmp_path / "loans"
    pq.write_to_dataset(as_arrow(rows.astype({"region": object})), folder, ["region", "owner"])
    (folder / "_SUCCESS").touch()
    (folder / ".part.crc").write_text("x")
    assert {"region=__HIVE_DEFAULT_PARTITION__", "region=south%2Fwest"} < set(os.listdir(folder))
    scored = margins_of(tael, model, folder).sort_values("id")
    np.testing.assert_array_equal(scored["score"], margins)

    assert "would join the files" in tael.refusal(
        "score", model, folder, "-o", folder / "s.parquet"
    )
    (folder / "notes.txt").write_text("x")
    assert "notes.txt: it is in another format" in tael.refusal("score", model, folder)
    (folder / "_delta_log").mkdir()
    assert "Delta" in tael.refusal("score", model, folder)


def test_a_folders_files_go_in_order_and_by_name(tael, loans, tmp_path):
    model, rows, margins = loans
    for part in range(12):
        piece = rows[part * 10 : part * 10 + 10]
        piece = piece.iloc[:, ::-1].astype({"age": float}) if part % 2 else piece
        piece.to_parquet(tmp_path / f"part.{part}.parquet")
    np.testing.assert_array_equal(margins_of(tael, model, tmp_path)["score"], margins[:120])
    rows[:1].drop(columns="age").to_parquet(tmp_path / "part.12.parquet")
    assert "part.12.parquet has no column 'age'" in tael.refusal("score", model, tmp_path)
    (tmp_path / "_temporary").mkdir()
    assert "has not finished" in tael.refusal("score", model, tmp_path)


def test_parquet_out_keeps_types_and_leaves_a_failed_row_null(tael, loans, tmp_path):
    model, rows, margins = loans
    rows = rows.astype({"region": object})
    rows.loc[9000, "region"] = "east"
    rows.to_parquet(tmp_path / "rows.parquet")
    out = tmp_path / "scores.parquet"
    command = "score", model, tmp_path / "rows.parquet", "--id", "id", "--raw", "-o", out
    assert "row 9001, column 5 ('region')" in tael.refusal(*command)
    assert not out.exists()
    assert tael.attempt(*command, "--keep-going").returncode == 3
    scores = pq.read_table(out)
    assert scores.schema == pa.schema({"id": pa.int64(), "score": pa.float32()})
    assert scores["id"].to_pylist() == rows["id"].tolist()
    assert scores["score"].to_pylist() == [*margins[:9000], None, *margins[9001:]]
    assert pl.read_parquet(out)["score"].null_count() == 1

    rows[:0].to_parquet(tmp_path / "rows.parquet")
    tael(*command)
    assert pq.read_table(out).shape == (0, 2)


def test_verify_reads_parquet_on_both_sides(tael, loans, tmp_path):
    model, rows, margins = loans
    rows.to_parquet(tmp_path / "rows.parquet")
    pd.DataFrame({"id": rows["id"], "score": margins})[::-1].to_parquet(tmp_path / "expect.parquet")
    flags = "--expect", tmp_path / "expect.parquet", "--id", "id", "--raw"
    assert "20000" in tael("verify", model, tmp_path / "rows.parquet", *flags).stdout.replace(
        ",", ""
    )


def test_a_verification_lists_each_file_of_a_folder(tael, loans, tmp_path):
    model, rows, margins = loans
    rows[:20].to_parquet(tmp_path / "rows", partition_cols=["owner"])
    pd.DataFrame({"id": rows["id"], "score": margins + 1})[:20].to_parquet(tmp_path / "e.parquet")
    flags = "--expect", tmp_path / "e.parquet", "--id", "id", "--raw"
    done = tael.attempt("verify", model, tmp_path / "rows", *flags, "--report", tmp_path / "v.html")
    assert done.returncode == 3 and "(row " in done.stdout
    hashes = [hashlib.sha256(part.read_bytes()) for part in tmp_path.glob("rows/*/*")]
    page = (tmp_path / "v.html").read_text()
    assert len(hashes) == 2 and all(each.hexdigest() in page for each in hashes)


@pytest.mark.parametrize("name", ["scores.xlsx", "scores.csv.gz", "scores.JSONL"])
def test_csv_is_not_written_under_another_formats_name(tael, tmp_path, name):
    command = "score", CREDIT / "model.json", CREDIT / "reference.csv", "-o", tmp_path / name
    assert "end its name in .csv or .parquet" in tael.refusal(*command)
    assert not os.listdir(tmp_path)


def test_structs_and_lists_are_spread(tael, tmp_path):
    x = np.random.default_rng(1).random((50, 3)).astype(np.float32)
    for names in (["card_age", "history_0", "history_1"], None):
        booster = xgboost.train(
            {"nthread": 1}, xgboost.DMatrix(x, x.sum(1), feature_names=names), 3
        )
        booster.save_model(tmp_path / "model.json")
        columns = {"card": [{"age": a} for a in x[:, 0]], "history": list(x[:, 1:])}
        table = pa.table({"id": range(50), **(columns if names else {"features": list(x)})})
        pq.write_table(table, tmp_path / "rows.parquet")
        scored = margins_of(tael, tmp_path / "model.json", tmp_path / "rows.parquet")
        np.testing.assert_array_equal(scored["score"], booster.inplace_predict(x))
    pq.write_table(pa.table({"features": [[1.0, 2, 3], [1.0]]}), tmp_path / "rows.parquet")
    refusal = tael.refusal("score", tmp_path / "model.json", tmp_path / "rows.parquet")
    assert "row 2: the list 'features' has 1 element, and should have 3" in refusal


ECHO = """
name: echo
inputs:
  n: {type: number, optional: true}
  s: {type: string, optional: true}
  t: {type: timestamp, optional: true}
  d: {type: duration, optional: true}
  b: {type: bool, optional: true}
outcomes: [approve]
rules: []
otherwise: approve
outputs: {number: n, text: s, moment: t, length: d, truth: b}
"""
TOKYO = datetime.datetime(2026, 3, 1, 9, 30, 0, 250_000, zoneinfo.ZoneInfo("Asia/Tokyo"))
NAIVE = datetime.datetime(1969, 12, 31, 23, 59, 59, 500_000)


@pytest.mark.parametrize(
    ("name", "value", "kind", "expected"),
    [
        ("n", Decimal("-0.07"), pa.decimal128(5, 2), -0.07),
        ("n", 0.1, pa.float32(), 0.1),
        (
            "s",
            Decimal("-12345678901234567890.10"),
            pa.decimal128(38, 2),
            "-12345678901234567890.10",
        ),
        ("s", 2**64 - 1, pa.uint64(), str(2**64 - 1)),
        ("s", 12345.0, pa.float64(), "12345"),
        ("s", b"\xff\x01", pa.binary(), "ff01"),
        ("s", bytes(range(16)), pa.uuid(), "00010203-0405-0607-0809-0a0b0c0d0e0f"),
        ("s", datetime.date(2026, 3, 1), pa.date32(), "2026-03-01"),
        ("s", datetime.time(9, 30), pa.time32("ms"), "09:30:00"),
        ("t", TOKYO, pa.timestamp("ns", "Asia/Tokyo"), "2026-03-01T00:30:00.25Z"),
        ("t", NAIVE, pa.timestamp("ms"), "1969-12-31T23:59:59.5Z"),
        ("t", datetime.date(9999, 12, 31), pa.date32(), "9999-12-31T00:00:00Z"),
        ("d", datetime.timedelta(days=1, seconds=1), pa.duration("s"), "86401s"),
        ("b", False, pa.bool_(), False),
        ("b", "Y", pa.dictionary(pa.int8(), pa.string()), True),
    ],
)
def test_a_value_keeps_its_meaning(tael, tmp_path, name, value, kind, expected):
    (tmp_path / "decision.yaml").write_text(ECHO)
    columns = {other: pa.nulls(2) for other in "nstdb"} | {name: pa.array([value, None], kind)}
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    lines = tael("decide", tmp_path, tmp_path / "rows.parquet").stdout.splitlines()
    given = [[x for x in json.loads(line)["outputs"].values() if x is not None] for line in lines]
    assert given == [[expected], []]


def test_sparks_old_timestamps(tael, tmp_path):
    (tmp_path / "decision.yaml").write_text(ECHO)
    columns = {other: pa.nulls(1) for other in "nsdb"} | {"t": [datetime.datetime(9999, 12, 31)]}
    pq.write_table(
        pa.table(columns), tmp_path / "rows.parquet", use_deprecated_int96_timestamps=True
    )
    assert "9999-12-31T00:00:00Z" in tael("decide", tmp_path, tmp_path / "rows.parquet").stdout


def test_decide_and_backfill_read_and_write_parquet(tael, tmp_path):
    pd.read_csv(CREDIT / "applicants.csv").to_parquet(tmp_path / "applicants.parquet")
    lines = tael("decide", CREDIT, CREDIT / "applicants.csv").stdout
    assert tael("decide", CREDIT, tmp_path / "applicants.parquet").stdout == lines
    tael("decide", CREDIT, tmp_path / "applicants.parquet", "-o", tmp_path / "answers.parquet")
    rows = pq.read_table(tmp_path / "answers.parquet").to_pylist()
    for row, answer in zip(rows, map(json.loads, lines.splitlines()), strict=True):
        assert (row["id"], row["outcome"]) == (answer["id"], answer["outcome"])
        assert row["risk.points"] == answer["scores"]["risk"]["points"]
        assert row["rate"] == answer.get("outputs", {}).get("rate")
        codes = [row[f"reason_{i}"] for i in range(1, 5) if row[f"reason_{i}"]]
        assert codes == [reason["code"] for reason in answer["reasons"]]

    history = pd.read_csv(FRAUD / "history.csv", parse_dates=["time"])
    history.to_parquet(tmp_path / "history.parquet")
    features = tael("backfill", FRAUD, FRAUD / "history.csv").stdout
    assert tael("backfill", FRAUD, tmp_path / "history.parquet").stdout == features
    tael("backfill", FRAUD, tmp_path / "history.parquet", "-o", tmp_path / "features.parquet")
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "features.parquet"),
        pd.read_csv(io.StringIO(features), float_precision="round_trip"),
        check_dtype=False,
        check_exact=True,
    )


@pytest.mark.parametrize("writer", ["row groups", "feather", "stream", "zstd"])
def test_damage_is_refused_or_harmless(tael, loans, tmp_path, writer):
    model, rows, _ = loans
    path = tmp_path / "rows"
    WRITERS[writer](rows[:2000], path)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 2 // 3])
    assert "cut short" in tael.refusal("score", model, path)
    random = np.random.default_rng(2)
    for at in random.integers(0, len(whole), 8):
        path.write_bytes(whole[:at] + random.bytes(8) + whole[at + 8 :])
        done = tael.attempt("score", model, path)
        assert done.returncode == 0 or f"tael: error: {path}: " in done.stderr


def test_a_pages_checksum_is_checked(tael, loans, tmp_path):
    model, rows, _ = loans
    options = {"write_page_checksum": True, "compression": None, "use_dictionary": False}
    whole = rows[:100].assign(amount=np.arange(100) + 0.5).to_parquet(**options)
    (tmp_path / "rows").write_bytes(whole.replace(struct.pack("d", 50.5), struct.pack("d", 5.5)))
    assert "damaged" in tael.refusal("score", model, tmp_path / "rows")


def test_a_small_file_that_unpacks_without_end(tael, loans, tmp_path):
    row = zstd_of(b"1,2,0,north," + b"x" * 2**20 + b"\n")
    frames = zstd_of(b"amount,age,owner,region,note\n1,2,0,north,\n") + row * 60_000
    (tmp_path / "rows.zst").write_bytes(frames)
    assert "more than 2000 times its size" in tael.refusal("score", loans[0], tmp_path / "rows.zst")


def test_a_csv_that_begins_like_parquet(tael, loans, tmp_path):
    for first in ("PAR1", "PARENT"):
        (tmp_path / "rows").write_text(f"{first},amount,age,owner,region\nx,1,2,0,north\n")
        assert len(tael("score", loans[0], tmp_path / "rows").stdout.splitlines()) == 2


def test_scoring_a_csv_loads_no_module(tael):
    command = [tael.path, "score", CREDIT / "model.json", CREDIT / "reference.csv"]
    loaded = subprocess.run(command, capture_output=True, text=True, env={"LD_DEBUG": "files"})
    assert loaded.returncode == 0 and "libfmt" in loaded.stderr
    for library in ("lib/tael/", "libarrow", "libzip", "libicu", "libuchardet"):
        assert library not in loaded.stderr
