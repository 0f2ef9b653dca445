"""Lower precision, and the gate that checks it."""

import io
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from decisions import make_folder
from onnx import TensorProto
from onnx_runs import run, run_onnxruntime
from servers import json_request
from sklearn.metrics import roc_auc_score
from small_networks import Network, data_flags, encoder, inspect, texts, tower

pytestmark = pytest.mark.sanitized

SCALES = [1e5, 3e4, 1, 1, 0.01, 10, 1, 1, 100, 1, 1e-3, 1]


def scores(tael, model, table, *flags, **options):
    text = tael("score", model, table, *flags, **options).stdout
    return pd.read_csv(io.StringIO(text), float_precision="round_trip").iloc[:, -1].to_numpy()


@pytest.fixture(scope="module")
def book(tael, tmp_path_factory):
    """A credit network that takes raw amounts, and rows with outcomes."""
    folder = tmp_path_factory.mktemp("book")
    random = np.random.default_rng(1)
    x = (random.normal(size=(3000, len(SCALES))) * SCALES).astype(np.float32)
    model = tower(folder / "model.onnx", SCALES)
    exact = run(tael, model, {"x": x})["p"][:, 0]
    table = pd.DataFrame(x).add_prefix("x_").assign(bad=(random.random(len(x)) < exact).astype(int))
    table.to_csv(folder / "rows.csv", index=False)
    data = ["--data", folder / "rows.csv", "--label", "bad"]
    return SimpleNamespace(model=model, x=x, exact=exact, bad=table.bad, data=data)


@pytest.fixture
def engine(tmp_path):
    return tmp_path / "model.tael"


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "mse"])
def test_columns_of_very_different_scale_keep_their_resolution(tael, book, engine, method):
    tael("build", book.model, "-o", engine, "--precision=int8", "--calibration", method, *book.data)
    report = inspect(tael, engine)
    assert report["precisions"] == {"first": "int8", "second": "int8", "last": "fp32"}
    assert report["facts"]["gate"] == "passed on 1500 rows that calibration did not see"
    assert report["facts"]["calibration"].startswith(method)
    assert 0 < np.abs(run(tael, engine, {"x": book.x})["p"][:, 0] - book.exact).max() < 0.01


def test_the_verdict_states_what_the_engine_does(tael, book, engine):
    flags = ["--precision=int4", "--max-shift=1", "--max-flips=1", "--max-psi=1", "--cutoff=0.45"]
    flags += ["--max-auc-loss=1", "--max-ks-loss=1", "--calibration-rows=2"]
    tael("build", book.model, "-o", engine, *flags, *book.data)
    facts = inspect(tael, engine)["facts"]
    got = run(tael, engine, {"x": book.x})["p"][:, 0]
    tail = np.argsort(-book.exact)[:149]
    expected = {
        "largest shift": np.abs(got - book.exact).max(),
        "bias": (got - book.exact).mean(),
        "flipped decisions": ((got >= 0.45) != (book.exact >= 0.45)).mean(),
        "loss of AUC": roc_auc_score(book.bad, book.exact) - roc_auc_score(book.bad, got),
        "tail: bias": (got - book.exact)[tail].mean(),
    }
    for name, value in expected.items():
        assert float(facts[f"gate: {name}"].split()[0]) == pytest.approx(value, rel=0.05), name


def test_integers_have_the_same_bits_everywhere(tael, book, engine):
    tael("build", book.model, "-o", engine, "--int8", *book.data)
    table = [book.data[1], "--label", "bad"]
    expected = scores(tael, engine, *table, "--device=reference")
    for isa, batch in [("scalar", 64), ("avx2", 7), ("avx512", 1), ("avx512", 1000), ("amx", 100)]:
        got = scores(tael, engine, *table, f"--batch-size={batch}", env={"TAEL_ISA": isa})
        assert got.tobytes() == expected.tobytes()


def test_a_missing_value_is_still_nan_and_a_huge_one_is_not_clipped(tael, book, engine):
    tael("build", book.model, "-o", engine, "--int8", *book.data)
    x = book.x[:2].copy()
    x[0, 3], x[1, 0] = np.nan, 1e7
    got, exact = (run(tael, m, {"x": x}, "--select=margin")["margin"] for m in [engine, book.model])
    assert np.isnan(got[0]) and got[1] == pytest.approx(exact[1], rel=0.1)


@pytest.mark.parametrize("with_data", [True, False])
def test_raw_amounts_stay_out_of_fp16(tael, book, engine, with_data):
    done = tael("build", book.model, "-o", engine, "--fp16", *(book.data if with_data else []))
    assert re.search("first stays in fp32: .* could overflow", done.stderr)
    assert inspect(tael, engine)["precisions"]["second"] == "fp16"
    assert np.abs(run(tael, engine, {"x": book.x})["p"][:, 0] - book.exact).max() < 1e-3


@pytest.mark.parametrize("precision", ["bf16", "int8", "int4"])
def test_without_data_the_engine_says_that_it_is_unchecked(tael, book, engine, precision):
    assert "unchecked" in tael("build", book.model, "-o", engine, "--precision", precision).stderr
    assert inspect(tael, engine)["facts"]["gate"].startswith("unchecked")
    assert "unchecked" in tael("score", engine, book.data[1], "--label", "bad").stderr
    assert np.abs(run(tael, engine, {"x": book.x})["p"][:, 0] - book.exact).mean() < 0.02
    assert "start from the model file" in tael.refusal(
        "build", engine, "-o", f"{engine}2", "--int8"
    )


@pytest.fixture
def advisor(tmp_path):
    """A trunk and two heads. `split` takes small differences between large, near-equal values."""
    net = Network()
    x = net.add("Tanh", net.dense(net.input("x", [16]), net.weights(16, 64), "trunk1"))
    half = net.weights(64, 32)
    x = net.add("Tanh", net.add("MatMul", x, np.hstack([half, half]), name="trunk2"))
    x = net.add("Mul", x, np.repeat([1.0, 0.7], 32))
    cancelling = 40 * net.weights(32, 8)
    head = net.weights(64, 8) + np.vstack([cancelling, -cancelling / 0.7])
    outputs = [
        net.add("Softmax", net.dense(x, weights, name), name=f"{name}_shares")
        for name, weights in [("split", head), ("risk", net.weights(64, 8))]
    ]
    rows = {"x": net.random.normal(size=(1000, 16)).astype(np.float32)}
    flags = [*data_flags(tmp_path, rows), "--max-flips=1"]  # The largest share is no decision.
    return net.save(tmp_path / "advisor.onnx", *outputs), flags


def test_a_sensitive_head_stays_wide_and_the_trunk_is_int8(tael, advisor, engine):
    model, data = advisor
    done = tael("build", model, "-o", engine, "--precision=int8", *data)
    assert "split stays in fp32: too sensitive" in done.stderr
    expected = {"trunk1": "int8", "trunk2": "int8", "split": "fp32", "risk": "int8"}
    assert inspect(tael, engine)["precisions"] == expected

    again = engine.with_name("again.tael")
    tael("build", model, "-o", again, "--pins-from", engine, *data)
    assert again.read_bytes() == engine.read_bytes()

    tael("build", model, "-o", engine, "--int8", "--fp16", "--max-shift=0.03", *data)
    assert inspect(tael, engine)["precisions"] == expected | {"split": "fp16"}

    # Which of the others are worth narrowing depends on this machine.
    tael("build", model, "-o", engine, "--precision=auto", "--pin=trunk*=int8", *data)
    assert inspect(tael, engine)["precisions"] | {"risk": "int8"} == expected


@pytest.mark.parametrize("flag", ["--max-shift=1e-6", "--pin=split=int8"])
def test_limits_that_cannot_hold_write_no_engine(tael, advisor, engine, flag):
    model, data = advisor
    done = tael.attempt("build", model, "-o", engine, "--precision=int8", flag, *data)
    assert done.returncode == 3 and not engine.exists()
    assert "layer 'split' is most to blame" in done.stderr and "(--max-shift)" in done.stderr


@pytest.mark.parametrize(("precision", "bits"), [("fp16", 16), ("int8", 8), ("int4", 4)])
def test_tables_shrink(tael, tmp_path, engine, precision, bits):
    net = Network()
    table = net.random.normal(size=(5000, 64)) * net.random.lognormal(size=(5000, 1))
    ids = net.input("ids", [3], TensorProto.INT64)
    model = net.save(tmp_path / "m.onnx", net.add("Gather", net.constant(table), ids, name="y"))
    tael("build", model, "-o", engine, "--precision", precision)
    assert engine.stat().st_size < 5000 * (64 * bits / 8 + 4) + 4000
    rows = net.random.integers(0, 5000, (100, 3))
    error = run(tael, engine, {"ids": rows})["y"] - table[rows]
    steps = np.abs(table[rows]).max(-1, keepdims=True) / 2 ** (min(bits, 12) - 1)
    assert np.sqrt(np.mean((error / steps) ** 2)) < 0.35


def test_padding_plays_no_part_in_calibration(tael, tmp_path, engine):
    model = encoder(tmp_path / "m.onnx", fused=False)
    feeds = texts(200)
    padded = {name: np.pad(values, [(0, 0), (0, 5)]) for name, values in feeds.items()}
    built = []
    for rows in [feeds, padded]:
        tael("build", model, "-o", engine, "--int8", "--max-shift=0.1", *data_flags(tmp_path, rows))
        built.append(engine.read_bytes())
    assert built[0] == built[1]


def test_a_forest_is_never_rounded(tael, book, tmp_path, engine):
    import xgboost

    forest = tmp_path / "forest.json"
    xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(book.x, book.bad).save_model(forest)
    assert "never rounded" in tael("build", forest, "-o", engine, "--int8", *book.data).stderr
    assert "gate" not in inspect(tael, engine)["facts"]

    tower(tmp_path / "net.onnx", [*SCALES, 1])
    hybrid = tmp_path / "hybrid.json"
    hybrid.write_text(
        '{"tael_hybrid": 1, "forest": "forest.json", "network": "net.onnx",'
        ' "inputs": {"x": ["features", "margin"]}}'
    )
    tael("build", hybrid, "-o", engine, "--int8", *book.data)
    assert inspect(tael, engine)["precisions"]["first"] == "int8"


def test_values_outside_the_calibrated_range_are_counted(tael, book, engine, serve):
    tael("build", book.model, "-o", engine, "--int8", *book.data)
    x = book.x[:3].copy()
    x[1, :2], x[2, 4] = 1e9, -5
    counts = run(tael, engine, {"x": x}, "--select=out_of_range")["out_of_range"]
    assert counts.tolist() == [[0], [2], [1]]

    server = serve(engine)
    assert [
        each["name"] for each in server.infer("model", json_request(x=x)).json()["outputs"]
    ] == ["p"]
    assert server.metrics()['tael_values_out_of_range_total{model="model",version="1"}'] == 3


def test_a_decision_counts_them_too(tael, book, tmp_path, serve):
    yaml = "inputs: {x: {type: number, shape: 12}}\nmodels: {m: {file: m.tael}}\notherwise: fine"
    folder = make_folder(tmp_path / "loan", yaml)
    tael("build", book.model, "-o", folder / "m.tael", "--int8", *book.data)
    server = serve(folder, "--state", tmp_path / "state")
    reply = server.post("/v1/decisions/loan", {"inputs": {"x": [1e9, 1e9] + [0] * 10}})
    assert reply.json()["outcome"] == "fine"
    counts = [n for series, n in server.metrics().items() if "out_of_range" in series]
    assert counts == [2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--int8", "--max-shift=0.1"], "add --data"),
        (["--int8", "--cutoff=nan"], "finite"),
        (["--int8", "--label=bad"], "describe --data"),
        (["--pin=thrid=int8"], "no layer is named 'thrid'"),
        (["--pin=first"], "LAYER=PRECISION"),
        (["--pin=first=int3"], "'int3' is not a precision"),
        (["--pin=first=fp16"], "could overflow"),
        (["--precision=bf16", "--fp16"], "contradicts"),
        (["--int8", "--data=absent.csv"], "absent.csv"),
        (["--optShapes=y:1x12"], "no input 'y'"),
        (["--optShapes=x:1x13"], "does not fit"),
        (["--maxShapes=x:1xa"], "--maxShapes"),
    ],
)
def test_bad_flags(tael, book, engine, flags, message):
    assert message in tael.refusal("build", book.model, "-o", engine, *flags)
    assert not engine.exists()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1," * 11 + "1"] * 3, "at least 16"),
        (["1," * 11 + "1"] * 20 + ["1," * 11 + "one"], "line 21"),
        (["1," * 11 + "nan"] * 40, "no finite score"),
    ],
)
def test_bad_data(tael, book, tmp_path, engine, rows, message):
    (tmp_path / "rows.csv").write_text("\n".join(rows))
    flags = ["--int8", "--data", tmp_path / "rows.csv", "--no-header"]
    assert message in tael.refusal("build", book.model, "-o", engine, *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--ignore=bad", "--max-auc-loss=0.1"], "--max-auc-loss cannot be checked"),
        (["--label=bad", "--positive=Bad", "--max-ks-loss=0.1"], "--max-ks-loss cannot be checked"),
        (["--label=bad", "--max-accuracy-loss=0.1"], "--max-accuracy-loss cannot be checked"),
        (["--label=bad", "--cutoff=20"], "between 0 and 1"),
    ],
)
def test_a_limit_that_cannot_be_checked_does_not_pass(tael, book, engine, flags, message):
    command = ["build", book.model, "-o", engine, "--int8", *book.data[:2]]
    assert message in tael.refusal(*command, *flags) and not engine.exists()


def test_labels_that_go_unused_are_reported(tael, book, engine):
    command = ["build", book.model, "-o", engine, "--int8", *book.data]
    assert "labels were not used" in tael(*command, "--positive=Bad").stderr
    assert "labels were not used" not in tael(*command).stderr


def test_several_probabilities_are_each_cut_at_a_half(tael, tmp_path, engine):
    net = Network()
    heads = net.add("Sigmoid", net.dense(net.input("x", [32]), net.weights(32, 3)), name="p")
    model = net.save(tmp_path / "heads.onnx", heads)
    data = data_flags(tmp_path, {"x": np.random.default_rng(0).normal(size=(400, 32)).astype("f")})
    said = tael("build", model, "-o", engine, "--pin=*=int8", "--max-shift=0.5", *data).stderr
    assert re.search("flipped decisions .* at 0.5", said)


def test_an_engine_in_lower_precision_cannot_be_checked_later(tael, book, engine, tmp_path):
    tael("build", book.model, "-o", engine, "--precision=bf16")
    again = ["build", engine, "-o", tmp_path / "again.tael", *book.data]
    assert "start from the model file" in tael.refusal(*again)


def test_a_report_overwrites_no_engine(tael, book, engine, tmp_path):
    tael("build", book.model, "-o", engine)
    command = ["build", book.model, "-o", tmp_path / "new.tael", "--report"]
    assert "same file" in tael.refusal(*command, f"{tmp_path}/./new.tael")
    assert "would overwrite" in tael.refusal(*command, engine, "--pins-from", engine)


def test_tuning_changes_no_result(tael, book, engine):
    shapes = ["--minShapes=x:1x12", "--optShapes='x':512x12", "--maxShapes=x:2048x12"]
    assert "tuned for" in tael("build", book.model, "-o", engine, *shapes).stderr
    assert run(tael, engine, {"x": book.x})["p"][:, 0].tobytes() == book.exact.tobytes()
    done = tael("build", book.model, "-o", engine, *shapes, "--tune-seconds=0")
    assert "time ran out" in done.stderr and inspect(tael, engine)["tuning"] == []


@pytest.mark.parametrize(
    ("activations", "per_channel"), [("QUInt8", True), ("QInt8", False), ("QInt16", True)]
)
def test_a_model_with_q_dq_nodes_runs_as_it_says(tael, tmp_path, activations, per_channel):
    from onnxruntime import quantization

    x = np.random.default_rng(2).normal(size=(300, 20)).astype(np.float32)
    batches = iter([{"x": x[:100]}])
    path = tmp_path / "qdq.onnx"
    quantization.quantize_static(
        tower(tmp_path / "m.onnx", [1] * 20),
        path,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        per_channel=per_channel,
        activation_type=quantization.QuantType[activations],
    )
    precisions = set(inspect(tael, path)["precisions"].values())
    assert precisions == {"fp32" if activations == "QInt16" else "int8"}
    # A sum that falls on the edge between two levels may go to either, as it does between runtimes.
    gaps = np.abs(run(tael, path, {"x": x})["p"] - run_onnxruntime(path, {"x": x})["p"])
    assert gaps.max() < 0.01 and np.mean(gaps < 1e-4) > 0.98


def test_the_taiwan_network(tael, shared, engine):
    model = shared / "cases/mlp_taiwan/model.onnx"
    path = shared / "data/credit-taiwan/UCI_Credit_Card.csv.gz"
    columns = ["--id", "ID", "--label", "default_payment_next_month"]
    labels = pd.read_csv(path).default_payment_next_month
    exact = roc_auc_score(labels, scores(tael, model, path, *columns))
    for precision in ["int8", "fp16"]:
        tael("build", model, "-o", engine, "--precision", precision, "--data", path, *columns)
        assert list(inspect(tael, engine)["precisions"].values()) == [precision] * 3 + ["fp32"]
        got = scores(tael, engine, path, *columns)
        assert np.isfinite(got).all() and exact - roc_auc_score(labels, got) < 0.001


@pytest.mark.parametrize(
    ("flag", "verdict"), [("--tail=0.1", "passed"), ("--max-shift=0", "failed")]
)
def test_the_report(tael, advisor, engine, flag, verdict):
    model, data = advisor
    page = engine.with_suffix(".html")
    tael.attempt("build", model, "-o", engine, "--int8", "--report", page, flag, *data)
    html = page.read_text()
    assert f">{verdict}<" in html and html.count("<circle") == 2 * 500
    rows = [re.sub("<.*?>", "", row.replace("</td>", "|")).split("|") for row in html.split("<tr>")]
    layers = {cells[0]: cells for cells in rows if len(cells) == 10}
    assert float(layers["split"][5]) > 10 * float(layers["trunk2"][5]) > 0
    assert float(layers["trunk2"][8]) > 0
