"""`bench --profile`, and the mark on a step with no tuned kernel. No test here asserts a time."""

import json

import numpy as np
import pytest
from onnx_runs import save

pytestmark = pytest.mark.sanitized


@pytest.fixture
def model(tmp_path):
    """Two products, of 24 x 40 and 40 x 8, and a CumSum of doubles, which has no tuned kernel."""
    random = np.random.default_rng(0)
    return save(
        tmp_path,
        """g (float[N,24] x) => (float[N,8] y, double[N,8] sums) {
            h = MatMul(x, first)  r = Relu(h)  y = MatMul(r, second)
            wide = Cast<to=11>(y)  sums = CumSum(wide, axis) }""",
        axis=np.int64(1),
        first=random.standard_normal((24, 40), np.float32),
        second=random.standard_normal((40, 8), np.float32),
    )


def profile(tael, model, batches, *flags):
    flags = ["--batch", batches, "--seconds", 0.01, "--profile", "--json", *flags]
    return [each["steps"] for each in json.loads(tael("bench", model, *flags).stdout)["results"]]


def test_each_step_has_its_time_its_share_and_its_work(tael, model):
    shown = json.loads(tael("inspect", model, "--json").stdout)["steps"]
    # The larger call is cut into tiles, whose times and work must add up.
    for rows, steps in zip([3, 5000], profile(tael, model, "3,5000", "--threads", 2), strict=True):
        assert [(s["kernel"], s["tuned"]) for s in steps] == [
            (s["kernel"], s["tuned"]) for s in shown
        ]
        assert [step["operations"] for step in steps[:2]] == [2 * rows * 960, 2 * rows * 320]
        assert sum(step["share"] for step in steps) == pytest.approx(1)
        assert all(step["us"] > 0 and step["floor_us"] > 0 for step in steps)


def test_a_step_with_no_tuned_kernel_is_marked(tael, model):
    profiled = ["bench", "--profile", "--batch", 1, "--seconds", 0.01]
    # A profile marks the step, and its kernel among the totals.
    for words, marks in ((["inspect"], 1), (profiled, 2)):
        lines = tael(words[0], model, *words[1:]).stdout.splitlines()
        marked = [line for line in lines if "(no tuned kernel)" in line]
        assert len(marked) == marks and all("Accumulate" in line for line in marked)


def test_a_table_counts_only_the_rows_that_are_read(tael, tmp_path):
    text = "g (int64[N] ids) => (float[N,16] y) { y = Gather(table, ids) }"
    model = save(tmp_path, text, table=np.ones((10_000, 16), np.float32))
    [[step]] = profile(tael, model, 10)
    assert (step["operations"], step["bytes"]) == (0, 10 * (8 + 2 * 64))


def test_attributions_have_no_profile(tael, model):
    assert "leave out --explain" in tael.refusal("bench", model, "--profile", "--explain")


def test_inputs_that_are_not_rows_are_taken_whole(tael, tmp_path):
    text = "g (float[N,2] x, int64[E] edges) => (float[E,2] y) { y = Gather(x, edges) }"
    np.save(tmp_path / "x.npy", np.ones((70, 2), np.float32))
    np.save(tmp_path / "edges.npy", np.array([69, 0, 5]))
    inputs = [word for n in ("x", "edges") for word in ("--input", f"{n}={tmp_path / n}.npy")]
    report = tael("bench", save(tmp_path, text), *inputs, "--seconds", 0.01, "--json")
    assert [each["batch"] for each in json.loads(report.stdout)["results"]] == [70]


def test_launches_on_the_gpu(tael, gpu, model):
    for rows, steps in zip(
        [3, 50_000], profile(tael, model, "3,50000", "--device", "cuda"), strict=True
    ):
        assert sum(step["operations"] for step in steps) >= 2 * rows * (960 + 320)
        assert all(step["us"] > 0 for step in steps)
