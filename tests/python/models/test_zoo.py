"""The benchmark's zoo of real networks: each must load, be right, and take the fast paths.

Every run checks the exporters' graphs with weights drawn anew (see zoo_graphs.py). The long run
also exports the zoo's own files afresh, which needs PyTorch and the networks' own libraries.
"""

import json
from functools import cached_property

import numpy as np
import pytest
import zoo_graphs
from onnx_runs import run, run_arguments

from bench.agreement import check_agreement, scores_as_tael_defines
from bench.model import Model
from bench.peers import load_onnxruntime
from bench.workloads.catalog import GPU_ZOO, SURVEY, ZOO
from bench.workloads.store import Store

WORKLOADS = GPU_ZOO | ZOO | SURVEY

# A step is heavy if it has this share of a model's arithmetic, or of the bytes that it moves.
HEAVY_OPERATIONS = 0.01
HEAVY_BYTES = 0.1

KEPT = [pytest.param(("kept", name), id=name) for name in zoo_graphs.NAMES]
FRESH = [pytest.param(("fresh", n), id=f"fresh-{n}", marks=pytest.mark.long) for n in GPU_ZOO | ZOO]


class Case:
    def __init__(self, tael, workload, model):
        self.tael, self.workload, self.model = tael, workload, model
        self.feed = dict(np.load(model.sample_path))

    @cached_property
    def scores(self):
        return self.run(self.feed)

    def run(self, feed, *flags):
        [scores] = run(self.tael, self.model.path, feed, *flags).values()
        return scores


@pytest.fixture(scope="module", params=[*KEPT, *FRESH])
def case(request, tael, tmp_path_factory):
    source, name = request.param
    folder, workload = tmp_path_factory.mktemp("zoo"), WORKLOADS[name]
    if source == "kept":
        zoo_graphs.restore(name, folder)
    else:
        pytest.importorskip("torch", reason="./run test --long installs PyTorch")
        Store(folder).model(workload, [])
    model = Model(folder / workload.file, is_forest=False)
    yield Case(tael, workload, model)
    model.path.unlink()  # Together they take gigabytes.


def test_it_matches_onnx_runtime(case):
    expected = scores_as_tael_defines(case.workload, load_onnxruntime(case.model), case.feed)
    assert case.scores.shape == expected.shape
    assert expected.std(axis=0).mean() > 0.005, "the rows score too alike to show a mistake"
    check_agreement("Tael", case.workload, case.scores, expected)


def last_row(feed):
    """A graph network's row is the last of the graphs that lie side by side."""
    if "edge_index" not in feed:
        return {name: values[-1:] for name, values in feed.items()}
    nodes = len(feed["x"]) // 5
    first, edges = len(feed["x"]) - nodes, feed["edge_index"]
    return {"x": feed["x"][first:], "edge_index": edges[:, edges[0] >= first] - first}


def test_a_row_has_the_same_bits_alone(case):
    alone = case.run(last_row(case.feed))
    assert alone.tobytes() == case.scores[-len(alone) :].tobytes()


def test_its_rows_can_be_batched(case):
    """Only then can a server merge calls, and threads share one."""
    report = json.loads(case.tael("inspect", case.model.path, "--json").stdout)
    assert report["batches_rows"] == ("edge_index" not in case.feed)


def test_no_heavy_step_lacks_a_tuned_kernel(case, tmp_path):
    arguments = run_arguments(case.model.path, case.feed, tmp_path)
    inputs = arguments[arguments.index("--input") :]
    rows = [] if "edge_index" in case.feed else ["--batch", 5]
    flags = [*inputs, *rows, "--seconds", 0, "--profile", "--json"]
    [result] = json.loads(case.tael("bench", case.model.path, *flags).stdout)["results"]
    plain = [step for step in result["steps"] if not step["tuned"]]
    for measure, share in {"operations": HEAVY_OPERATIONS, "bytes": HEAVY_BYTES}.items():
        most = share * sum(step[measure] for step in result["steps"])
        assert [(s["kernel"], s["name"]) for s in plain if s[measure] > most] == [], measure


def test_the_gpu_gives_the_same_bits(gpu, case):
    assert case.run(case.feed, "--device", "cuda").tobytes() == case.scores.tobytes()


def test_the_archive_has_the_whole_zoo():
    assert list(zoo_graphs.archived()) == zoo_graphs.NAMES
