"""Keras models as tf2onnx writes them, against Keras itself."""

import libraries
import numpy as np
import pytest
from onnx_runs import run

pytestmark = pytest.mark.long

TENSORFLOW = ["tensorflow-cpu==2.20.0", "keras==3.16.0", "tf2onnx==1.17.0"]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras")
    libraries.run_script([libraries.install(TENSORFLOW)], "keras_exports.py", folder)
    return folder


@pytest.mark.parametrize("name", ["wide_and_deep", "convolutions", "attention", "lstm", "gru"])
def test_keras_model(tael, exports, name):
    model, feeds = exports / f"{name}.onnx", dict(np.load(exports / f"{name}.npz"))
    expected = feeds.pop("expected")
    together = run(tael, model, feeds)["output"]
    np.testing.assert_allclose(together, expected, atol=1e-5)
    assert "each computed alone" in tael("inspect", model).stdout
    alone = run(tael, model, {key: rows[-1:] for key, rows in feeds.items()})["output"]
    assert alone.tobytes() == together[-1:].tobytes()
