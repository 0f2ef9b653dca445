"""--backend onnxruntime, for models with operators that Tael lacks."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import skl2onnx
from onnx_runs import assert_close, refusal, run, run_onnxruntime, save
from sklearn import svm

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]
BACKEND = ["--backend", "onnxruntime"]
ROWS = np.random.default_rng(0).normal(size=(30, 3)).astype(np.float32)
# Tael lacks Det, and the determinant of a single number is that number.
ARCTANGENT = """g (float[N, 3] x) => (float[N, 1] y) {
    axes = Constant<value_ints = [2, 3]>() cells = Unsqueeze(x, axes) same = Det(cells)
    a = Atan(same) y = MatMul(a, w) }"""


@pytest.fixture(autouse=True)
def needs_the_backend(tael, tmp_path, monkeypatch):
    # conda-forge's library needs a newer libstdc++ than Debian 12 has, and brings it along.
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cache / "tael/onnxruntime/lib"), prepend=":")
    path = save(tmp_path, ARCTANGENT, w=ROWS[:3, :1])
    if "this build has no ONNX Runtime" in tael.attempt("inspect", path, *BACKEND).stderr:
        pytest.skip("ONNX Runtime was not found at build time; with micromamba, ./run installs it")


def test_runs_what_tael_refuses_and_says_what_is_lost(tael, tmp_path):
    path = save(tmp_path, ARCTANGENT, w=ROWS[:3, :1])
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)
    assert "--backend onnxruntime" in tael.refusal("inspect", path)
    expected = np.arctan(ROWS) @ ROWS[:3, :1]
    assert_close(run(tael, path, {"x": ROWS}, *BACKEND)["y"], expected, 1e-5)

    np.savetxt(tmp_path / "rows.csv", ROWS, delimiter=",", header="a,b,c", comments="")
    tael("build", path, "-o", tmp_path / "model.tael", *BACKEND)
    for model, options in [(path, BACKEND), (tmp_path / "model.tael", [])]:
        done = tael("score", model, tmp_path / "rows.csv", *options)
        assert "the same bits" in done.stderr and "does not cover it" in done.stderr
        assert_close(np.float32(done.stdout.split()[1:]), expected[:, 0], 1e-5)


def test_string_labels_and_zipmap(tael, tmp_path):
    labels = np.array(["good", "late", "lost"])[np.digitize(ROWS[:, 0], [-0.5, 0.5])]
    model = skl2onnx.to_onnx(svm.SVC(probability=True).fit(ROWS, labels), ROWS, target_opset=17)
    onnx.save(model, tmp_path / "model.onnx")
    actual = run(tael, tmp_path / "model.onnx", {"X": ROWS}, *BACKEND)
    for name, expected in run_onnxruntime(tmp_path / "model.onnx", {"X": ROWS}).items():
        assert_close(actual[name], expected, 1e-5, name)


def test_string_inputs(tael, tmp_path):
    text = "g (string[N, L] a, string[N, L] b) => (string[N, L] y) { y = StringConcat(a, b) }"
    feeds = {"a": np.array([["x", ""]]), "b": np.array([["é", "z"]])}
    assert run(tael, save(tmp_path, text, 20), feeds, *BACKEND)["y"].tolist() == [["xé", "z"]]


@pytest.mark.parametrize(
    ("output", "layer", "complaint"),
    [
        ("int64[2, found]", "NonZero(x)", "declare axis 1"),
        ("float[N]", "Unique(x)", "came out as [90], but the file declares float32 [30]"),
        ("float[N, 3]", "local.Magic(x)", "ONNX Runtime: "),
    ],
)
def test_refusal(tael, tmp_path, output, layer, complaint):
    path = save(tmp_path, f"g (float[N, 3] x) => ({output} y) {{ y = {layer} }}")
    assert complaint in refusal(tael, path, {"x": ROWS}, *BACKEND)
