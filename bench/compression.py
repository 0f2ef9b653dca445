"""What INT8 and pruning gain, and what they cost on real data."""

import io
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from bench.agreement import check_scores
from bench.model import BenchError, Feed, Model, feeds_of
from bench.peers import PEERS
from bench.program import Program
from bench.records import Figure
from bench.settings import Settings
from bench.timing import Contender, on_cores, python_contender
from bench.workloads.catalog import STANDARD

INT8_BATCHES = {"dcn": 64, "bert": 32}
INT8_LEAD = 2.5
INT8_TOLERANCE = 0.02

# A text near the border of two intents may move far, so the limits are on decisions.
BANKING77_LIMITS = ["--max-shift=1", "--max-flips=0.03", "--max-accuracy-loss=0.01", "--max-psi=1"]


def _data_flags(files: dict[str, Path]) -> list[str]:
    return [f"--data={name}={path}" for name, path in files.items()]


def _onnxruntime_int8(model: Model, feeds: list[Feed]) -> Iterator[Model]:
    from onnxruntime import quantization

    dynamic = model.derived("-dynamic.onnx")
    if not dynamic.exists():
        quantization.quantize_dynamic(model.path, dynamic, op_types_to_quantize=["MatMul", "Gemm"])
    yield Model(dynamic, is_forest=False)
    if "input_ids" in feeds[0]:
        return  # Its authors advise dynamic quantisation for encoders.
    static, batches = model.derived("-static.onnx"), iter(feeds)
    if not static.exists():
        reader = SimpleNamespace(get_next=lambda: next(batches, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            model.path,
            static,
            reader,
            op_types_to_quantize=["MatMul", "Gemm"],
            activation_type=unsigned,
        )
    yield Model(static, is_forest=False)


def _time_int8(settings: Settings, model: Model, batch: int) -> Iterator[Figure]:
    tael, files = settings.tael, model.input_files(batch)
    feeds = feeds_of(files, batch)
    with TemporaryDirectory() as folder:
        engine = Path(folder) / "int8.tael"
        # With random weights all scores are near a tie, so flips and PSI say nothing.
        limits = ["--max-flips=1", "--max-psi=100", "--calibration-rows=64"]
        tael("build", model.path, "-o", engine, "--precision=int8", *_data_flags(files), *limits)
        few = {name: rows[:2] for name, rows in feeds[0].items()}
        check_scores("INT8", tael.scores(engine, few), tael.scores(model.path, few), INT8_TOLERANCE)

        contenders: dict[str, Contender] = {
            "int8": tael.contender(engine, files, batch),
            "fp32": tael.contender(model.path, files, batch),
        }
        runtime = next(peer for peer in PEERS if peer.package == "onnxruntime")
        for quantised in _onnxruntime_int8(model, feeds):
            contenders[quantised.path.name] = python_contender(runtime.load(quantised).call, feeds)
        with on_cores(1):
            times = {name: t.p50_us for name, t in settings.schedule.race(contenders).items()}
    ours, own = times.pop("int8"), times.pop("fp32")
    for rival, theirs, target in [
        ("Tael's FP32", own, INT8_LEAD),
        ("ONNX Runtime's INT8", min(times.values()), 1),
    ]:
        measure = f"Lead over {rival}, batch {batch}"
        detail = f"{ours:,.0f} µs against {theirs:,.0f}"
        yield Figure(model.path.stem, measure, theirs / ours, "x", detail, at_least=target)


def int8_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(*(STANDARD[name] for name in INT8_BATCHES)):
        batch = INT8_BATCHES[workload.name]
        yield from _time_int8(settings, settings.store.model(workload, [batch]), batch)


def _taiwan(tael: Program, shared: Path, folder: Path) -> Iterator[Figure]:
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    model, engine = shared / "cases/mlp_taiwan/model.onnx", folder / "taiwan.tael"
    data, label = shared / "data/credit-taiwan/UCI_Credit_Card.csv.gz", "default_payment_next_month"
    columns = ["--id", "ID", "--label", label]
    labels = pd.read_csv(data)[label]
    scores = {}
    for precision in ("fp32", "int8", "fp16"):
        tael("build", model, "-o", engine, "--precision", precision, "--data", data, *columns)
        scores[precision] = pd.read_csv(io.StringIO(tael("score", engine, data, *columns))).score
    before, after = (roc_auc_score(labels, scores[each]) for each in ("fp32", "int8"))
    detail = f"{before:.6f} to {after:.6f}"
    yield Figure("taiwan", "Change of AUC in INT8", abs(before - after), "", detail, at_most=0.001)
    for precision in ("int8", "fp16"):
        shift = np.abs(scores[precision] - scores["fp32"]).to_numpy().max()
        detail = f"{np.sum(~np.isfinite(scores[precision]))} scores are infinite or NaN"
        yield Figure("taiwan", f"Largest shift in {precision.upper()}", shift, "", detail)


def _banking77(settings: Settings, folder: Path) -> Iterator[Figure]:
    tael, made = settings.tael, settings.store.folder / "banking77"
    model = made / "model.onnx"
    if not model.exists():
        data = settings.shared / "data/banking77"
        subprocess.run([sys.executable, "-m", "bench.banking77", data, made], check=True)
    train, test = (
        {name: made / f"{split}_{name}.npy" for name in ("input_ids", "attention_mask")}
        for split in ("train", "test")
    )
    wide, small = folder / "fp32.tael", Model(model, is_forest=False).derived("-pruned.tael")
    tael("build", model, "-o", wide)
    if not small.exists():
        rows = [*_data_flags(train), "--label", made / "train_labels.npy"]
        tael("prune", model, "-o", small, "--precision=int8", *rows, *BANKING77_LIMITS)

    feed, labels = {k: np.load(path) for k, path in test.items()}, np.load(made / "test_labels.npy")
    before, after = (100 * np.mean(tael.scores(e, feed).argmax(1) == labels) for e in (wide, small))
    facts = json.loads(tael("inspect", small, "--json"))["facts"]
    detail = f"{before:.2f}% to {after:.2f}%; without {facts['pruned']}; {facts['precision']}"
    yield Figure("banking77", "Loss of accuracy", before - after, " points", detail, at_most=1)
    sizes = [each.stat().st_size / 1e6 for each in (small, wide)]
    detail = f"{sizes[0]:.1f} MB against {sizes[1]:.1f}"
    yield Figure("banking77", "Size", 100 * sizes[0] / sizes[1], "%", detail, at_most=25)

    # The file is sorted by intent, and padded to its longest text.
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[feed["attention_mask"][order].sum(1) <= 32]
    for name, path in (shuffled := {name: folder / f"{name}.npy" for name in feed}).items():
        np.save(path, feed[name][order, :32])
    for batch in (1, 32):
        contenders = {e.name: tael.contender(e, shuffled, batch) for e in (small, wide)}
        with on_cores(1):
            ours, theirs = (t.p50_us for t in settings.schedule.race(contenders).values())
        detail = f"{ours:,.0f} µs against {theirs:,.0f}, on the texts of up to 32 tokens"
        yield Figure("banking77", f"Speed, batch {batch}", theirs / ours, "x", detail, at_least=3)


def compression_suite(settings: Settings) -> Iterator[Figure]:
    if not (settings.shared / "data").is_dir():
        raise BenchError(f"{settings.shared}/data is missing; TAEL_SHARED names its place")
    with TemporaryDirectory() as folder:
        yield from _taiwan(settings.tael, settings.shared, Path(folder))
        yield from _banking77(settings, Path(folder))
