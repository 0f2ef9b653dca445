"""Recorded decisions with a large model on the GPU: in shared batches, and each alone."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.decisions import metric_total
from bench.gpu import built_engine
from bench.model import BenchError, Model, feeds_of
from bench.records import Figure
from bench.servers import Report, answered_whole, load, tael_server, turn_of
from bench.settings import Settings
from bench.workloads.catalog import WORKLOADS

CORES = 8
CONNECTIONS = 128
PAYMENTS, CARDS, TERMINALS = 200_000, 50_000, 10_000

SAGE = """
inputs: {card: string, terminal: string, amount: number}
features:
  around:
    subgraph: [card, terminal]
    edges: [{between: [card, terminal], values: math.log(1 + amount)}]
    window: 30d
    fanout: [9, 9]
    width: 64
models:
  network: {file: model.tael, unchecked: true, inputs: {nodes: around.nodes, mask: around.mask}}
otherwise: approve
"""


def _payments() -> list[Report]:
    random = np.random.default_rng(0)
    ends = random.integers(0, (CARDS, TERMINALS), (PAYMENTS, 2)).tolist()
    return [{"card": f"c{card}", "terminal": f"t{place}", "amount": 20} for card, place in ends]


def _policy(model: Model) -> tuple[str, list[Report]]:
    """A decision around the model, and the inputs of its requests."""
    if model.path.stem == "sage":
        return SAGE, _payments()
    feeds = feeds_of(model.input_files(1), 1)
    inputs = {name: {"type": "number", "shape": row.shape[1:]} for name, row in feeds[0].items()}
    network = {"file": "model.tael", "unchecked": True}
    policy = {"inputs": inputs, "models": {"network": network}, "otherwise": "route"}
    return json.dumps(policy), [{name: x[0].tolist() for name, x in feed.items()} for feed in feeds]


def _serve(settings: Settings, folder: Path, most: int) -> tuple[Report, Report, float, Report]:
    """Flat out, with one caller, the mean batch when flat out, and a first answer's scores."""
    program = replace(settings.tael, flags=("--device", "cuda", "--threads", str(CORES)))
    flags = ["risk", "--state", f"state-{most}", "--max-decision-batch", most]
    path, requests = "/v1/decisions/risk", folder / "requests.jsonl"
    with tael_server(program, folder, *flags, cores=CORES) as server, requests.open() as lines:

        def offer(connections: int) -> Report:
            pace = ["--seconds", turn_of(settings), "--connections", connections]
            return answered_whole(load(program, server, path, "--requests", requests, *pace))

        def batches() -> tuple[float, float]:
            metrics = server.call("GET", "/metrics").decode()
            rows = metric_total(metrics, "tael_decision_model_rows_total")
            return rows, metric_total(metrics, "tael_decision_model_batches_total")

        scores = json.loads(server.call("POST", path, json.loads(next(lines))))["scores"]
        offer(CONNECTIONS)  # It compiles kernels, and fills the graph.
        before = batches()
        flat_out = offer(CONNECTIONS)
        rows, runs = np.subtract(batches(), before)
        return flat_out, offer(1), rows / runs if runs else 1, scores


def gpu_decisions_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(WORKLOADS["sage"], WORKLOADS["bert-base-128-fixed"]):
        model = settings.store.model(workload, [1])
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "risk").mkdir()
            shutil.copy(built_engine(settings, model, "fp16"), folder / "risk/model.tael")
            policy, rows = _policy(model)
            (folder / "risk/decision.yaml").write_text(policy)
            lines = (json.dumps({"inputs": row}) + "\n" for row in rows)
            (folder / "requests.jsonl").write_text("".join(lines))
            alone, one_alone, _, expected = _serve(settings, folder, 1)
            shared, one_shared, mean_batch, scores = _serve(settings, folder, 64)
        if scores != expected:
            raise BenchError(f"{workload.name} gives other scores through the scheduler")
        rates = shared["answered_per_second"], alone["answered_per_second"]
        detail = (
            f"{rates[0]:,.0f} against {rates[1]:,.0f}, in batches of {mean_batch:.1f}; "
            f"p99 {shared['p99_ms']:.1f} ms against {alone['p99_ms']:.1f}"
        )
        measure = "Decisions a second, batched over unbatched"
        yield Figure(workload.name, measure, rates[0] / rates[1], "x", detail, at_least=1)
        medians = one_shared["p50_ms"], one_alone["p50_ms"]
        measure = "One caller's median time, batched over unbatched"
        detail = f"{medians[0]:.2f} ms against {medians[1]:.2f}"
        yield Figure(workload.name, measure, medians[0] / medians[1], "x", detail)
