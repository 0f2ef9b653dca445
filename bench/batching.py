"""Adaptive batching beside no batching and the best fixed window."""

import re
import statistics
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.model import Array, Feed, Model, feeds_of
from bench.records import Figure
from bench.servers import (
    DATATYPES,
    Report,
    answered_whole,
    check_served,
    load,
    record_requests,
    tael_server,
    turn_of,
)
from bench.settings import Settings
from bench.tables import number
from bench.workloads.catalog import STANDARD, Workload

WINDOWS_US = (1, 100, 500, 2000)
BURST = 32
CONNECTIONS = 64
GPU_SERVER_CORES = 4  # A network thread, and two workers that spin.

BATCHING = {"none": "", "adaptive": "dynamic_batching {}"} | {
    f"{window}us": f"dynamic_batching {{ max_queue_delay_microseconds: {window} }}"
    for window in WINDOWS_US
}


def _write_repository(model: Model, feed: Feed, folder: Path) -> Path:
    """The model once for each way to batch. A listed input keeps Tael from choosing the way."""
    inputs = "".join(
        f'input {{ name: "{name}" data_type: TYPE_{DATATYPES[x.dtype.name]} '
        f"dims: {[-1] if 'attention_mask' in feed else list(x.shape[1:])} }}\n"
        for name, x in feed.items()
    )
    output = 'output { name: "output" data_type: TYPE_FP32 dims: [-1] }\n'
    for name, batching in BATCHING.items():
        (folder / name / "1").mkdir(parents=True)
        (folder / name / "1/model.onnx").symlink_to(model.path)
        config = f"max_batch_size: {CONNECTIONS}\n{inputs}{output}{batching}"
        (folder / name / "config.pbtxt").write_text(config)
    return folder


def _unpadded(feed: Feed) -> Feed:
    if "attention_mask" not in feed:
        return feed
    return {name: x[:, : feed["attention_mask"].sum()] for name, x in feed.items()}


def batching_figures(settings: Settings, workload: Workload, cores: int = 1) -> Iterator[Figure]:
    batch = sorted(workload.targets)[1]
    model = settings.store.model(workload, [batch])
    feeds = [_unpadded(feed) for feed in feeds_of(model.input_files(batch), 1)]
    rounds = range(settings.schedule.rounds)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        requests = record_requests(folder / "requests.jsonl", feeds)
        repository = _write_repository(model, feeds[0], folder / "repository")
        with tael_server(settings.tael, folder, repository, cores=cores) as server:

            def measure(name: str, *flags: object) -> Report:
                traffic = ["--requests", requests, "--seconds", turn_of(settings), *flags]
                path = f"/v2/models/{name}/infer"
                return answered_whole(load(settings.tael, server, path, *traffic))

            def medians(key: str, names: list[str], *flags: object) -> dict[str, float]:
                runs = [{name: measure(name, *flags)[key] for name in names} for _ in rounds]
                return {name: statistics.median(run[name] for run in runs) for name in names}

            expected = settings.tael.scores(model.path, feeds[0])
            check_served(server, "/v2/models/adaptive/infer", feeds[0], expected)
            saturating = ["--connections", CONNECTIONS]
            for name in BATCHING:  # Each meets every size of batch before it is timed.
                measure(name, *saturating)
            most = medians("answered_per_second", ["none", "adaptive"], *saturating)
            detail = f"{most['adaptive']:,.0f} against {most['none']:,.0f}"
            title = "Requests a second with adaptive batching, over none"
            yield Figure(workload.name, title, most["adaptive"] / most["none"], "x", detail)

            rate = 0.8 * most["none"]
            for traffic, flag in [("steady", "--poisson"), ("bursty", f"--burst={BURST}")]:
                mean = medians("mean_ms", list(BATCHING), "--rate", rate, flag)
                adaptive, unbatched = mean.pop("adaptive"), mean.pop("none")
                best = min(mean, key=lambda window: mean[window])
                detail = (
                    f"{number(adaptive)} ms against {number(mean[best])} ms with {best[:-2]} µs, "
                    f"and {number(unbatched)} ms unbatched, at {rate:,.0f} a second"
                )
                title = f"Adaptive batching's mean latency over the best window's, {traffic}"
                yield Figure(workload.name, title, adaptive / mean[best], "x", detail)


def _device_choice_figures(settings: Settings, workload: Workload) -> Iterator[Figure]:
    tael = replace(settings.tael, flags=("--device", "auto", "--threads", "1"))
    batches = [1, max(workload.targets)]
    model = settings.store.model(workload, batches)
    path = f"/v2/models/{workload.name}/infer"
    with (
        tempfile.TemporaryDirectory() as folder,
        tael_server(tael, Path(folder), model.path, cores=GPU_SERVER_CORES) as server,
    ):

        def counts() -> Array:
            metrics = server.call("GET", "/metrics").decode()
            series = r"^(?:nv_inference_exec_count|tael_gpu_batches_total)\{.* (\d+)$"
            return np.array(re.findall(series, metrics, re.MULTILINE), float)

        for batch in batches:
            feed = feeds_of(model.input_files(batch), batch)[0]
            requests = record_requests(Path(folder) / "requests.jsonl", [feed])
            traffic = ["--requests", requests, "--seconds", turn_of(settings), "--connections", 1]
            before = counts()
            answered_whole(load(tael, server, path, *traffic))
            ran, on_gpu = counts() - before
            check_served(server, path, feed, settings.tael.scores(model.path, feed))
            title = f"Batches of {batch:,} that --device auto sends to the GPU"
            yield Figure(workload.name, title, 100 * on_gpu / ran, "%", f"of {ran:,.0f}")


def gpu_server_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(STANDARD["mlp"]):
        yield from _device_choice_figures(settings, workload)
    program = replace(settings.tael, flags=("--device", "cuda", "--threads", "1"))
    for workload in settings.chosen(STANDARD["dcn"], STANDARD["advisor"]):
        yield from batching_figures(replace(settings, tael=program), workload, GPU_SERVER_CORES)
