"""score, verify, run, build, inspect and bench, as a user calls them."""

import contextlib
import io
import json
import os
import pty
import re
import subprocess
import time

import echo_models
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from echo_models import rows_of
from onnx import TensorProto, helper
from sklearn.metrics import roc_auc_score, roc_curve

FEATURES = ["loan amount", "age", "region"]


class Book:
    """Made-up loans, and an XGBoost and a LightGBM model of them."""

    def __init__(self, folder):
        random = np.random.default_rng(1)
        count = 600
        frame = pd.DataFrame(
            {
                "id": [f"{i:05}" for i in range(count)],
                "loan amount": random.lognormal(9, 1, count).round(2),
                "age": np.where(random.random(count) < 0.1, np.nan, random.integers(18, 80, count)),
                "region": pd.Categorical(random.choice(["NA", "None", "South", None], count)),
            }
        )
        risk = np.log(frame["loan amount"]) - 9 + frame.region.cat.codes - 1
        frame["bad"] = (risk + random.normal(size=count) > 0).astype(int)
        self.frame, self.table = frame, folder / "book.csv"
        frame.to_csv(self.table, index=False)

        rows = xgboost.DMatrix(frame[FEATURES], frame.bad, enable_categorical=True)
        booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, rows, 8)
        self.xgb = folder / "xgb.json"
        booster.save_model(self.xgb)
        self.scores, self.margins = booster.predict(rows), booster.predict(rows, output_margin=True)

        settings = {"objective": "binary", "num_threads": 1, "verbose": -1, "min_data_per_group": 5}
        self.booster = lightgbm.train(settings, lightgbm.Dataset(frame[FEATURES], frame.bad), 8)
        self.lgb = folder / "lgb.txt"
        self.booster.save_model(self.lgb)


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    return Book(tmp_path_factory.mktemp("book"))


@pytest.fixture(scope="module")
def look_up(tmp_path_factory):
    return echo_models.look_up(tmp_path_factory.mktemp("look_up") / "m.onnx")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return echo_models.by_position(tmp_path_factory.mktemp("pair") / "m.onnx", 2)


def scores_of(done):
    return pd.read_csv(io.StringIO(done.stdout), dtype={"id": str}, float_precision="round_trip")


def test_version_help_and_usage(tael):
    assert re.fullmatch(r"tael \d+\.\d+\.\d+\n", tael("--version").stdout)
    for command in ["score", "verify", "inspect", "run", "build", "bench"]:
        assert command in tael("--help").stdout
        assert f"  tael {command} " in tael(command, "--help").stdout
    for wrong, message in [
        ("", "Usage: tael"),
        ("scor m t", "no command 'scor'; did you mean 'score'?"),
        ("score m", "INPUT is required"),
        ("score m t u", "'u' is one argument too many"),
        ("score m t --bach-size 3", "did you mean '--batch-size'?"),
        ("score m t --threads 0", "--threads takes at least 1"),
        ("score m t --id a --id b", "--id is given twice"),
    ]:
        done = tael.attempt(*wrong.split())
        assert done.returncode == 2 and message in done.stderr
    assert "--id takes a value" in tael.refusal("score", "m", "t", "--id", "")


def test_score_gives_the_libraries_bits_in_the_shortest_digits(tael, book):
    done = tael("score", book.xgb, book.table, "--id", "id", "--raw")
    assert [row[0] for row in rows_of(done)] == list(book.frame.id)
    assert [float(row[1]) for row in rows_of(done)] == [float(str(m)) for m in book.margins]

    done = tael("score", book.lgb, book.table, "--raw")
    assert list(scores_of(done).score) == list(
        book.booster.predict(book.frame[FEATURES], raw_score=True)
    )
    assert done.stderr == ""


def test_an_unknown_category_follows_the_library(tael, book):
    table = b"loan amount,age,region\n100,30,south\n100,30,\n100,30,West\n"
    message = tael.refusal("score", book.xgb, "-", stdin=table)
    assert "line 2, column 3 ('region')" in message and "did you mean 'South'?" in message
    done = tael("score", book.lgb, "-", stdin=table)
    assert len(set(scores_of(done).score)) == 1
    assert "line 2 and 1 more: column 3 ('region')" in done.stderr


def test_label_gives_auc_and_ks(tael, book):
    done = tael("score", book.xgb, book.table, "--label", "bad")
    scores = scores_of(done).score
    false_rate, true_rate, _ = roc_curve(book.frame.bad, scores)
    figures = (
        f"AUC {roc_auc_score(book.frame.bad, scores):.6f}, KS {max(true_rate - false_rate):.6f}"
    )
    assert figures in done.stderr

    words = book.frame.assign(bad=book.frame.bad.map({0: "good", 1: "bad"})).to_csv().encode()
    flags = ["score", book.xgb, "-", "--label", "bad"]
    assert "--positive" in tael(*flags, stdin=words).stderr
    assert figures in tael(*flags, "--positive", "bad", stdin=words).stderr
    one_class = book.frame.assign(bad=0).to_csv().encode()
    assert "need both classes" in tael(*flags, stdin=one_class).stderr


@pytest.mark.sanitized
def test_order_and_the_first_error_do_not_depend_on_threads_or_batches(tael, pair):
    lines = [f"{i},{i}.5,7\n" for i in range(150_000)]
    table = "".join(["id,a,b\n", *lines]).encode()
    for flags in [["--threads", 1], ["--threads", 4, "--batch-size", 37]]:
        done = tael("score", pair, "-", "--id", "id", *flags, stdin=table)
        assert done.stdout == "".join(["id,score_0,score_1\n", *lines])
    spoilt = table.replace(b"\n70000,", b"\n70000,x").replace(b"\n80000,", b'\n"80000,')
    assert "line 70002," in tael.refusal(
        "score", pair, "-", "--id", "id", "--threads", 4, stdin=spoilt
    )


def test_memory_does_not_grow_with_the_table(tael, book):
    def peak_kib(thousands):
        flags = ["--label", "bad", "--threads", "2", "-o", os.devnull]
        with subprocess.Popen(
            [tael.path, "score", book.xgb, "-", *flags], stdin=subprocess.PIPE
        ) as run:
            run.stdin.write(b"loan amount,age,region,bad,note\n")
            for _ in range(thousands):
                run.stdin.write((b"1000.5,30,NA,1," + b"x" * 200 + b"\n") * 1000)
            with open(f"/proc/{run.pid}/status") as status:
                return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1])

    assert peak_kib(500) < peak_kib(20) + 20_000  # The larger table is 105,000 KiB.


@pytest.mark.sanitized
def test_bad_rows_are_reported_by_line(tael, look_up):
    table = b"id,index\na,0\nb,9\nc,x\nd\ne,2\n"
    assert "standard input: line 3: " in tael.refusal(
        "score", look_up, "-", "--id", "id", stdin=table
    )
    done = tael.attempt("score", look_up, "-", "--id", "id", "--keep-going", stdin=table)
    assert done.returncode == 3
    assert rows_of(done) == [["a", "10"], ["b", ""], ["c", ""], ["d", ""], ["e", "30"]]
    assert re.findall(r"line (\d)", done.stderr) == ["3", "4", "5"]


def test_output_never_destroys_anything(tael, pair, tmp_path):
    table, link, old = tmp_path / "t.csv", tmp_path / "link.csv", tmp_path / "old.csv"
    table.write_text("a,b\n1,2\n3,x\n")
    link.symlink_to(table)
    old.write_text("yesterday")
    for output in [table, link, pair]:
        assert "would overwrite" in tael.refusal("score", pair, table, "-o", output)
    assert "would overwrite" in tael.refusal("build", pair, "-o", pair)
    np.save(tmp_path / "y.npy", [[1, 2]])
    assert "would overwrite" in tael.refusal(
        "run", pair, "--input", tmp_path / "y.npy", "-o", tmp_path
    )
    tael.refusal("score", pair, table, "-o", old)
    assert table.read_text() == "a,b\n1,2\n3,x\n" and old.read_text() == "yesterday"
    assert "No space left" in tael.refusal("score", pair, "-", "-o", "/dev/full", stdin=b"1,2\n")


def test_progress_is_drawn_only_on_a_terminal(tael, pair):
    def score_slowly(stderr):
        # Only the first thread draws, and another might take all the rows after the pause.
        command = [tael.path, "score", pair, "-", "-o", os.devnull, "--threads", "1"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=stderr) as run:
            run.stdin.write(b"x_0,x_1\n" + b"1,2\n" * 300_000)
            time.sleep(0.25)  # A quick run draws nothing.
            return run.communicate(b"1,2\n")[1]

    assert score_slowly(subprocess.PIPE) == b""
    ours, theirs = pty.openpty()
    score_slowly(theirs)
    os.close(theirs)
    drawn = b""
    with contextlib.suppress(OSError):  # A terminal's end is an error.
        while piece := os.read(ours, 10_000):
            drawn += piece
    os.close(ours)
    assert b" rows, " in drawn and drawn.endswith(b"\r\x1b[K")


class TestVerify:
    @pytest.fixture
    def verify(self, tael, book, tmp_path):
        def run(expected, *flags, **layout):
            path = tmp_path / "expected.csv"
            expected.to_csv(path, index=False, **layout)
            return tael.attempt("verify", book.xgb, book.table, "--expect", path, *flags)

        return run

    @pytest.fixture
    def expected(self, book):
        return pd.DataFrame({"id": book.frame.id, "score": book.scores.astype(float)})

    def test_passes_in_any_order_and_layout(self, verify, expected, book):
        for done in [
            verify(expected[::-1], "--id", "id", "--cutoff", 0.5),
            verify(expected.rename(columns={"score": "p"}), "--id", "id", sep=";", decimal=","),
            verify(expected.score, header=False),
            verify(expected[::-1], "--id", "id", header=False),
            verify(expected[["score", "id"]][::-1], "--id", 1, "--label", 5),
            verify(expected.assign(score=book.margins), "--id", "id", "--raw", "--tolerance", 0),
        ]:
            assert done.returncode == 0, done.stdout + done.stderr
            assert re.search(r"Rows compared +600\n", done.stdout)

    def test_reports_the_worst_rows(self, verify, expected):
        expected.loc[[7, 400], "score"] += [1e-5, 0.25]
        done = verify(expected, "--id", "id")
        assert done.returncode == 3 and re.search(r"Largest gap +0.25\n", done.stdout)
        assert re.search(r"Worst rows\n  '00400' \(line 402\).*\n  '00007'", done.stdout)
        assert verify(expected, "--id", "id", "--tolerance", 0.3).returncode == 0

    def test_a_flip_fails_even_within_the_tolerance(self, verify, expected):
        cutoff = expected.score[5] + 5e-7
        expected.loc[5, "score"] += 1e-6
        assert verify(expected, "--id", "id").returncode == 0
        done = verify(expected, "--id", "id", "--cutoff", cutoff)
        assert done.returncode == 3 and re.search(r"Flipped at \S+ +1: '00005'", done.stdout)
        assert "Warning" not in done.stdout
        assert "every score is below" in verify(expected, "--id", "id", "--cutoff", 20).stdout

    def test_missing_surplus_and_nan_rows_fail(self, verify, expected):
        for changed, line in [
            (expected.drop(3), r"Only in the input +1: '00003'"),
            (pd.concat([expected, expected[:1]]), r"Only in the expected +1: '00000'"),
            (expected.assign(score=expected.score.mask(expected.index == 9)), r"Missing or NaN +1"),
            (expected[:0], r"Rows compared +0"),
        ]:
            done = verify(changed, "--id", "id")
            assert done.returncode == 3 and re.search(line, done.stdout), done.stdout + done.stderr
        assert verify(expected.score[:-1]).returncode == 3


@pytest.mark.sanitized
class TestRun:
    @pytest.mark.parametrize("kind", ["<f8", ">f4", "<f2", "<i8", "u1", "?"])
    def test_reads_every_layout_of_npy(self, tael, pair, tmp_path, kind):
        array = np.asfortranarray(np.array([[0, 1], [2, 3], [5, 0]]).astype(kind))
        np.save(tmp_path / "x.npy", array)
        tael("run", pair, "--input", f"x={tmp_path}/x.npy", "-o", tmp_path / "new/out")
        result = np.load(tmp_path / "new/out/y.npy")
        assert result.dtype == np.float64 and np.array_equal(result, array)

    def test_text_and_an_output_name_with_slashes(self, tael, tmp_path):
        model = echo_models.save(
            tmp_path / "m.onnx",
            [helper.make_node("Identity", ["x"], ["../y"])],
            [("x", TensorProto.STRING, ["batch"])],
            [("../y", TensorProto.STRING, ["batch"])],
        )
        np.save(tmp_path / "x.npy", ["Zoë", "", "北京"])
        tael("run", model, "--input", tmp_path / "x.npy", "-o", tmp_path / "out")
        assert list(np.load(tmp_path / "out/.._y.npy")) == ["Zoë", "", "北京"]

    def test_refuses_what_does_not_fit(self, tael, look_up, tmp_path):
        path, out = tmp_path / "x.npy", tmp_path / "out"
        for array, message in [
            (np.array([[0.5]]), "element 0 is 0.5, which int64 cannot hold"),
            (np.zeros((1, 2), int), "index"),
            (np.array([[None]]), "pickled"),
            (np.array([[0], [3]]), "row 1 (counting from 0)"),
        ]:
            np.save(path, array)
            assert message in tael.refusal("run", look_up, "--input", path, "-o", out)
        assert not out.exists()
        assert (
            tael.attempt("run", look_up, "--input", path, "-o", out, "--keep-going").returncode == 3
        )
        assert np.array_equal(np.load(out / "y.npy"), [[10], [np.nan]], equal_nan=True)
        assert "'index' (int64 [batch, 1])" in tael.refusal("run", look_up, "-o", out)

        whole = path.read_bytes()
        for length in [0, 7, 11, 60, len(whole) - 1]:
            path.write_bytes(whole[:length])
            assert str(path) in tael.refusal("run", look_up, "--input", path, "-o", out)


def test_build(tael, book, pair, tmp_path):
    engine = tmp_path / "m.tael"
    tael("build", book.lgb, "-o", engine, "--precision", "fp32")
    for flags in [[], ["--raw"]]:
        assert (
            tael("score", engine, book.table, *flags).stdout
            == tael("score", book.lgb, book.table, *flags).stdout
        )
    tael(
        "build", f"--onnx={pair}", f"--saveEngine={engine}", "--workspace=1024", "--optShapes=x:8x2"
    )
    assert rows_of(tael("score", engine, "-", stdin=b"1,2\n")) == [["1", "2"]]


def test_inspect(tael, book, tmp_path):
    text = tael("inspect", book.xgb).stdout
    assert "float32 [batch, 3]" in text and "'NA', 'None' and 'South'" in text
    report = json.loads(tael("inspect", book.xgb, "--json").stdout)
    assert [column["name"] for column in report["inputs"][0]["columns"]] == FEATURES
    assert [output["role"] for output in report["outputs"][:2]] == ["score", "margin"]

    model = echo_models.save(
        tmp_path / "m.onnx",
        [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Relu", ["h"], ["y"])],
        [("x", TensorProto.FLOAT, ["batch", 4])],
        [("y", TensorProto.FLOAT, ["batch", 8])],
        {"w": np.ones((4, 8), np.float32)},
    )
    report = json.loads(tael("inspect", model, "--json").stdout)
    assert [layer["kind"] for layer in report["layers"]] == ["MatMul", "Relu"]
    [step] = report["steps"]
    assert step["layers"] == ["MatMul", "Relu"] and step["kernel"] in tael("inspect", model).stdout
    assert report["memory"]["weight_bytes"] >= 4 * 8 * 4


def test_bench(tael, book, look_up, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((5, 3), np.float32))
    given = ["--input", tmp_path / "x.npy"]
    for model, flags in [(book.xgb, []), (book.lgb, given), (look_up, [])]:
        done = tael("bench", model, "--batch", "1,7", "--seconds", 0.01, "--json", *flags)
        results = json.loads(done.stdout)["results"]
        assert [result["batch"] for result in results] == [1, 7]
        for result in results:
            assert 0 < result["p50_us"] <= result["p99_us"] <= result["p999_us"]
            assert result["rows_per_second"] == pytest.approx(
                result["batch"] * 1e6 / result["mean_us"]
            )
    assert "p99.9" in tael("bench", book.xgb, "--seconds", 0).stdout
    np.save(tmp_path / "x.npy", [[0], [9]])
    assert "a row fails" in tael.refusal("bench", look_up, *given)
