"""Data frames go into Python's jobs and come out, with no file between."""

import _thread
import html
import signal
import subprocess
import sys
import tempfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from program import ROOT

import tael

CREDIT = ROOT / "examples/credit"
FRAUD = ROOT / "examples/fraud"
LIBRARIES = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow in pandas": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
RESULTS = {"polars": pl.DataFrame, "lazy": pl.DataFrame, "arrow": pa.Table}


@pytest.fixture(autouse=True)
def no_temporary_files(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/null")


@pytest.fixture(scope="module")
def applicants():
    return pd.read_csv(CREDIT / "applicants.csv").set_axis(list("uvwxyz"))


@pytest.fixture(scope="module")
def model():
    return tael.load(CREDIT / "model.json")


@pytest.fixture(scope="module")
def rows():
    frame = pd.read_csv(CREDIT / "reference.csv")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    return frame.assign(ref=np.arange(len(frame)) + 100, unused=[[1]] * len(frame))[3:]


def as_pandas(frame):
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_frame_is_scored_and_verified(model, rows, library):
    frame, expected = LIBRARIES[library](rows), model.predict(rows)
    np.testing.assert_array_equal(model.predict(frame), expected)
    scored = tael.score(model, frame, id="ref")
    assert isinstance(scored, RESULTS.get(library, pd.DataFrame))
    assert as_pandas(scored)["ref"].tolist() == rows["ref"].tolist()
    np.testing.assert_array_equal(as_pandas(scored)["score"], expected)
    assert tael.verify(model, frame, expected)
    assert tael.verify(model, frame, scored, id="ref")
    wrong = tael.verify(model, frame, expected[::-1])
    assert not wrong and "The scores differ" in wrong._repr_html_()


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_frame_is_decided_as_its_rows_are(applicants, library):
    with tael.Decision(CREDIT) as singly, tael.Decision(CREDIT) as together:
        answers = [singly.decide(row, row.pop("id")) for row in applicants.to_dict("records")]
        decided = together.decide(LIBRARIES[library](applicants))
    assert isinstance(decided, RESULTS.get(library, pd.DataFrame))
    if library == "pandas":
        assert decided.index.equals(applicants.index)
    for row, answer in zip(as_pandas(decided).to_dict("records"), answers, strict=True):
        assert (row["id"], row["outcome"]) == (answer["id"], answer["outcome"])
        assert row["risk.score"] == answer["scores"]["risk"]["score"]
        assert row["reason_1_text"] == next((each["text"] for each in answer["reasons"]), None)


def test_frames_without_ids_share_the_windows_and_are_never_retries(applicants):
    row = applicants[:1].drop(columns="id")
    with tael.Decision(CREDIT) as credit:
        outcomes = [credit.decide(row)["outcome"].iloc[0] for _ in range(4)]
    assert outcomes == ["approve"] * 3 + ["review"]


def test_a_bad_row(applicants):
    frame = applicants.assign(amount=[Decimal("1.5"), "33%", None, 1, 1.0, np.float32(2)])
    with tael.Decision(CREDIT) as credit:
        with pytest.raises(tael.InputError, match=r"^table: row 1: .* Give percent fraction"):
            credit.decide(frame)
        decided = credit.decide(frame, keep_going=True, percent="points")
    assert decided["error"].notna().tolist() == [False, False, True, False, False, False]
    assert decided["outcome"].isna().equals(decided["error"].notna())


@pytest.mark.parametrize("library", LIBRARIES)
def test_backfill_keeps_times_and_zones(library):
    events = pd.read_csv(FRAUD / "chargebacks.csv", parse_dates=["time"])
    history = pd.read_csv(FRAUD / "history.csv", parse_dates=["time"])
    history["time"] = history["time"].dt.tz_convert("Asia/Tokyo")
    history["card"] = history["card"].astype("category")
    expected = tael.backfill(
        FRAUD, FRAUD / "history.csv", events={"chargebacks": FRAUD / "chargebacks.csv"}
    )
    convert = LIBRARIES[library]
    features = tael.backfill(FRAUD, convert(history), events={"chargebacks": convert(events)})
    assert isinstance(features, pl.DataFrame) == (library in ("polars", "lazy"))
    pd.testing.assert_frame_equal(
        as_pandas(features), expected, check_dtype=False, check_exact=True
    )


def test_a_report_is_a_dictionary_that_shows_as_a_page(applicants, tmp_path):
    with tael.Decision(CREDIT, state=tmp_path / "state") as credit:
        credit.decide(applicants)
    labels = pl.DataFrame({"id": applicants["id"].tolist(), "label": [0, 1] * 3})
    report = tael.report(tmp_path / "state", labels=labels, baseline=applicants)
    comparison = tael.compare(CREDIT, CREDIT, pa.table(applicants).to_reader(), labels=labels)
    assert comparison["requests"] == len(applicants)
    for shown in (report, comparison):
        assert isinstance(shown, dict) and "<table" in shown.html
        assert html.escape(shown.html) in shown._repr_html_()


@pytest.fixture
def interruptible():
    """A shell's background job starts with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_progress_and_interruption(model, rows, applicants, capsys, tmp_path):
    many = rows.drop(columns="unused").sample(40_000, replace=True, random_state=0)
    seen = []
    tael.score(model, many, progress=lambda *now: seen.append(now))
    assert seen[0][0] == "scoring" and 0 < seen[0][1] < len(many) and 0 < seen[0][2] < 1
    tael.score(model, many, progress=True)
    assert "%  scoring: " in capsys.readouterr().err

    def interrupt(*_):
        _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        tael.score(model, many, tmp_path / "scores.parquet", progress=interrupt, threads=2)
    assert not list(tmp_path.iterdir())
    with tael.Decision(CREDIT) as credit:
        with pytest.raises(KeyboardInterrupt):
            credit.decide(applicants, progress=interrupt)
        assert len(credit.decide(applicants)) == len(applicants)


def test_polars_and_pandas_need_no_pyarrow():
    program = f"""
import sys
sys.modules["pyarrow"] = None
sys.path[:0] = {sys.path!r}
import pandas, polars, tael
for library in (pandas, polars):
    frame = library.read_csv("{CREDIT}/applicants.csv")
    assert isinstance(tael.Decision("{CREDIT}").decide(frame), library.DataFrame)
    assert len(tael.load("{CREDIT}/model.json").predict(library.read_csv("{CREDIT}/reference.csv")))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
