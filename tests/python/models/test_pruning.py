"""tael prune."""

import numpy as np
import pytest
from onnx_runs import run
from small_networks import Network, data_flags, encoder, inspect, texts

pytestmark = pytest.mark.sanitized


def layer_shapes(tael, path):
    lines = [line.split() for line in tael("inspect", path).stdout.splitlines()]
    return {words[3]: words[2] for words in lines if words[1:2] == ["product"] and len(words) == 4}


@pytest.mark.parametrize("fused", [False, True])
def test_what_is_idle_or_repeated_goes_at_no_cost(tael, tmp_path, fused):
    model, engine = encoder(tmp_path / "m.onnx", fused), tmp_path / "m.tael"
    tael("prune", model, "-o", engine, *data_flags(tmp_path, texts(4000)))
    projections = {"qkv": "32x72"} if fused else dict.fromkeys("qkv", "32x24")
    rest = {"out": "24x32", "up": "32x48", "down": "48x32", "head": "32x5"}
    assert layer_shapes(tael, engine) == projections | rest
    assert inspect(tael, engine)["facts"]["pruned"] == "1 of 4 heads and 16 of 64 channels"
    fresh = texts(100, seed=1)
    assert np.abs(run(tael, engine, fresh)["p"] - run(tael, model, fresh)["p"]).max() < 0.01


def test_pruning_combines_with_int8(tael, tmp_path):
    model, engine = encoder(tmp_path / "m.onnx", False), tmp_path / "m.tael"
    data = [*data_flags(tmp_path, texts(2000)), "--max-shift=0.05", "--max-flips=0.03"]
    tael("prune", model, "-o", engine, "--int8", *data)
    report = inspect(tael, engine)
    assert report["facts"]["precision"] == "7 layers in int8, 1 in fp32"
    assert report["facts"]["gate"].startswith("passed")

    tael("prune", model, "-o", tmp_path / "pruned.tael", *data)
    tael("build", tmp_path / "pruned.tael", "-o", engine, "--int8")
    facts = inspect(tael, engine)["facts"]
    assert facts["earlier gate"].startswith("passed") and facts["gate"].startswith("unchecked")


def test_pruning_too_much_fails_the_gate(tael, tmp_path):
    model, engine = encoder(tmp_path / "m.onnx", False), tmp_path / "m.tael"
    data = data_flags(tmp_path, texts(1000))
    done = tael.attempt("prune", model, "-o", engine, "--heads=0.75", *data)
    assert done.returncode == 3 and not engine.exists()
    assert "layer 'out' is most to blame: with 1 of its 4 heads" in done.stderr
    assert "add --data" in tael.refusal("prune", model, "-o", engine)


def test_channels_that_something_else_reads_are_left_alone(tael, tmp_path):
    net = Network()
    hidden = net.add("Relu", net.dense(net.input("x", [8]), net.weights(8, 32)))
    model = net.save(
        tmp_path / "m.onnx", net.add("Add", hidden, net.dense(hidden, net.weights(32, 32)))
    )
    data = data_flags(tmp_path, {"x": net.random.normal(size=(100, 8))})
    assert "nothing can be pruned" in tael.refusal("prune", model, "-o", tmp_path / "m.tael", *data)
