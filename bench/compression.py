"""What INT8 and pruning cost and gain on real data."""

import io
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.model import BenchError, Model
from bench.program import Program, data_flags
from bench.records import Figure
from bench.settings import Settings
from bench.timing import on_cores

# A text near the border of two intents may move far, so the limits are on decisions.
BANKING77_LIMITS = ["--max-shift=1", "--max-flips=0.03", "--max-accuracy-loss=0.01", "--max-psi=1"]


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
        rows = [*data_flags(train), "--label", made / "train_labels.npy"]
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
