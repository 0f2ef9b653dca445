"""What narrow products gain over the peers at their best, and over Tael's own FP32."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np

from bench.agreement import check_scores
from bench.compare import gather_peers
from bench.model import Array, Feed, Model, feeds_of
from bench.peers import PEERS
from bench.program import data_flags
from bench.records import Figure
from bench.settings import Settings
from bench.timing import Contender, on_cores, python_contender
from bench.workloads.catalog import STANDARD, ZOO

INT8_BATCHES = {"dcn": 64, "bert": 32}
INT8_LEAD = 2.5
# By the instructions that `tael bench` names. A processor with neither has no figure.
BF16_LEADS = {"cpu (AVX-512 BF16)": 1.6, "cpu (AMX)": 4.0}
TOLERANCE = 0.02

# The zoo's networks that spend their time in products, where FP32 leaves little to gain.
AUTO_NETWORKS = (
    *("xdeepfm", "autoencoder", "tabm", "nbeats", "deeplob"),
    *("patchtst-dynamo", "causal", "bert-small", "gpt2", "resnet18"),
)
AUTO_BATCH = 64
AUTO_CALLS = 4  # Whose rows calibrate, and go through the gate.
AUTO_LEAD = 2.0


def _onnxruntime_int8(model: Model, feeds: list[Feed]) -> dict[str, Model]:
    """The files that its quantiser makes, by their form."""
    from onnxruntime import quantization

    paths = {"dynamic": model.derived("-dynamic.onnx")}
    if not paths["dynamic"].exists():
        quantization.quantize_dynamic(
            model.path, paths["dynamic"], op_types_to_quantize=["MatMul", "Gemm"]
        )
    if "input_ids" not in feeds[0]:  # Its authors advise dynamic quantisation for encoders.
        paths["static"], batches = model.derived("-static.onnx"), iter(feeds)
        if not paths["static"].exists():
            quantization.quantize_static(
                model.path,
                paths["static"],
                SimpleNamespace(get_next=lambda: next(batches, None)),
                op_types_to_quantize=["MatMul", "Gemm", "Conv"],
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
            )
    return {form: Model(path, is_forest=False) for form, path in paths.items()}


def _race(settings: Settings, contenders: dict[str, Contender]) -> dict[str, float]:
    with on_cores(1):
        return {name: t.p50_us for name, t in settings.schedule.race(contenders).items()}


def _time_narrow(settings: Settings, model: Model, batch: int, folder: Path) -> Iterator[Figure]:
    tael, files = settings.tael, model.input_files(batch)
    feeds = feeds_of(files, batch)
    few = {name: rows[:2] for name, rows in feeds[0].items()}
    device = json.loads(tael.bench(model.path, files, 1, "--seconds=0", "--json"))["device"]
    # With random weights all scores are near a tie, so flips and PSI say nothing.
    limits = ["--max-flips=1", "--max-psi=100", "--calibration-rows=64"]
    contenders = {"FP32": tael.contender(model.path, files, batch)}
    for name in ("INT8", "BF16") if device in BF16_LEADS else ("INT8",):
        engine, precision = folder / f"{name}.tael", f"--precision={name.lower()}"
        tael("build", model.path, "-o", engine, precision, *data_flags(files), *limits)
        check_scores(name, tael.scores(engine, few), tael.scores(model.path, few), TOLERANCE)
        contenders[name] = tael.contender(engine, files, batch)
    runtime = next(peer for peer in PEERS if peer.package == "onnxruntime")
    quantised = _onnxruntime_int8(model, feeds)
    for form, file in quantised.items():
        contenders[form] = python_contender(runtime.load(file).call, feeds)
    times = _race(settings, contenders)

    for name, rival, theirs, target in [
        ("INT8", "Tael's FP32", times["FP32"], INT8_LEAD),
        ("INT8", "ONNX Runtime's INT8", min(times[form] for form in quantised), 1),
        ("BF16", "Tael's FP32", times["FP32"], BF16_LEADS.get(device)),
    ]:
        if ours := times.get(name):
            measure = f"{name}'s lead over {rival}, batch {batch}"
            detail = f"{ours:,.0f} µs against {theirs:,.0f}"
            yield Figure(model.path.stem, measure, theirs / ours, "x", detail, at_least=target)


def int8_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(*(STANDARD[name] for name in INT8_BATCHES)):
        batch = INT8_BATCHES[workload.name]
        model = settings.store.model(workload, [batch])
        with TemporaryDirectory() as folder:
            yield from _time_narrow(settings, model, batch, Path(folder))


def _within_the_gate(scores: Array, exact: Array) -> bool:
    """The gate's default limit on the largest shift. A peer is spared its other checks."""
    is_share = exact.min() >= 0 and exact.max() <= 1
    allowed = TOLERANCE * (1 if is_share else np.ptp(exact, axis=0))
    return bool(np.all(np.abs(scores - exact) <= allowed))


def _time_auto(settings: Settings, model: Model, folder: Path) -> Figure:
    tael, engine = settings.tael, folder / "auto.tael"
    feeds = feeds_of(model.input_files(AUTO_BATCH), AUTO_BATCH)[:AUTO_CALLS]
    rows = {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}
    files = {name: folder / f"{name}.npy" for name in rows}
    for name, path in files.items():
        np.save(path, rows[name])
    tael("build", model.path, "-o", engine, "--precision=auto", *data_flags(files), *tael.flags)

    exact, failed = tael.scores(model.path, rows), []
    contenders = {"Tael": tael.contender(engine, files, AUTO_BATCH)}
    forms = {f"{form} INT8": file for form, file in _onnxruntime_int8(model, feeds).items()}
    for form, file in ({"FP32": model} | forms).items():
        for peer, predictor in gather_peers(file, []).running.items():
            name = f"{peer.name}'s {form}"
            contenders[name] = python_contender(predictor.call, feeds)
            if not _within_the_gate(np.concatenate([predictor(feed) for feed in feeds]), exact):
                failed.append(name)
    times = _race(settings, contenders)

    ours = times.pop("Tael")
    rival = min(times.keys() - failed, key=times.__getitem__)
    chosen = json.loads(tael("inspect", engine, "--json"))["facts"]["precision"]
    detail = f"{ours:,.0f} µs with {chosen}, against {times[rival]:,.0f} for {rival}"
    if (fastest := min(times, key=times.__getitem__)) != rival:
        detail += f". {fastest} takes {times[fastest]:,.0f}, and fails the gate"
    measure = f"Lead, batch {AUTO_BATCH}"
    return Figure(model.path.stem, measure, times[rival] / ours, "x", detail, at_least=AUTO_LEAD)


def auto_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(*(ZOO[name] for name in AUTO_NETWORKS)):
        model = settings.store.model(workload, [AUTO_BATCH])
        with TemporaryDirectory() as folder:
            yield _time_auto(settings, model, Path(folder))
