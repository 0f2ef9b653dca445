"""A forest joined to a network gives what the library's pred_leaf and ONNX Runtime give."""

import json
import shutil

import catboost
import lightgbm
import numpy as np
import onnx_runs
import pandas as pd
import pytest
import tree_rows
import xgboost
from sklearn.preprocessing import OneHotEncoder
from tree_checks import PATHS, assert_same_bits, score_table

TREES = 5
X, SIGNAL = tree_rows.training_data(0, np.float32)
X = np.nan_to_num(X % 10)  # A network takes neither NaN nor amounts of 200,000.


class Forest:
    """A model file, and what its library gives for X."""

    def __init__(self, library, path):
        self.path = path
        if library == "xgboost":
            data = xgboost.DMatrix(X, SIGNAL > 0)
            parameters = {"nthread": 1, "max_depth": 4, "objective": "binary:logistic"}
            model = xgboost.train(parameters, data, TREES)
            path.write_bytes(model.save_raw("ubj"))
            leaves = model.predict(data, pred_leaf=True)
            margins = model.predict(data, output_margin=True)
        elif library == "lightgbm":
            parameters = {"num_threads": 1, "verbose": -1, "num_leaves": 9, "objective": "binary"}
            model = lightgbm.train(parameters, lightgbm.Dataset(X, SIGNAL > 0), TREES)
            model.save_model(path)
            leaves, margins = model.predict(X, pred_leaf=True), model.predict(X, raw_score=True)
        else:
            quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
            model = catboost.CatBoostClassifier(TREES, depth=3, **quiet).fit(X, SIGNAL > 0)
            model.save_model(path, format="json")
            leaves, margins = model.calc_leaf_indexes(X), model.predict(X, "RawFormulaVal")
        self.leaves = leaves.astype(np.int64)
        self.margins = margins.astype(np.float32)[:, None]
        self.one_hot = OneHotEncoder(sparse_output=False, dtype=np.float32).fit_transform(leaves)


@pytest.fixture(params=["xgboost", "lightgbm"])
def forest(request, tmp_path):
    return Forest(request.param, tmp_path / "trees.model")


def weights(*shape):
    return np.random.default_rng(shape).normal(0, 0.4, shape).astype(np.float32)


def describe(folder, inputs, **more):
    description = {"tael_hybrid": 1, "forest": "trees.model", "network": "model.onnx"}
    path = folder / "hybrid.json"
    path.write_text(json.dumps(description | {"inputs": inputs} | more))
    return path


def perceptron(folder, width, inputs="float[n, WIDTH] x", prologue=""):
    text = f"""net ({inputs.replace("WIDTH", str(width))}) => (float[n, 1] y) {{
        {prologue}
        a = Gemm(x, w1, b1)
        h = Relu(a)
        z = MatMul(h, w2)
        y = Sigmoid(z)
    }}"""
    return onnx_runs.save(folder, text, w1=weights(width, 8), b1=weights(8), w2=weights(8, 1))


def assert_agrees(tael, hybrid, network_feeds, more_feeds=None):
    """Returns the steps that the hybrid runs."""
    expected = onnx_runs.run_onnxruntime(hybrid.parent / "model.onnx", network_feeds)["y"]
    assert expected.std() > 0.02
    feeds = {"features": X} | (more_feeds or {})
    reference = onnx_runs.run(tael, hybrid, feeds, "--device", "reference")["y"]
    onnx_runs.assert_close(reference, expected, 1e-5)
    assert_same_bits(onnx_runs.run(tael, hybrid, feeds)["y"], reference)
    return tael("inspect", hybrid, "--device", "reference").stdout


def test_one_hot_leaves_become_a_look_up(tael, tmp_path, forest):
    perceptron(tmp_path, forest.one_hot.shape[1])
    steps = assert_agrees(tael, describe(tmp_path, {"x": "leaf_one_hot"}), {"x": forest.one_hot})
    assert "reference Reduce" in steps and f"[batch, {forest.one_hot.shape[1]}]" not in steps


def test_sources_side_by_side(tael, tmp_path, forest):
    x = np.hstack([X, forest.one_hot, forest.margins])
    perceptron(tmp_path, x.shape[1])
    hybrid = describe(tmp_path, {"x": ["features", "leaf_one_hot", "margin"]})
    assert f"[batch, {x.shape[1]}]" not in assert_agrees(tael, hybrid, {"x": x})


def test_a_network_that_joins_the_leaves_to_an_input_of_its_own(tael, tmp_path, forest):
    width, own = forest.one_hot.shape[1], weights(len(X), 3)
    inputs = f"float[n, {width}] leaves, float[n, 3] own"
    perceptron(tmp_path, width + 3, inputs, "x = Concat<axis = 1>(leaves, own)")
    hybrid = describe(tmp_path, {"leaves": "leaf_one_hot"})
    steps = assert_agrees(tael, hybrid, {"leaves": forest.one_hot, "own": own}, {"own": own})
    assert f"[batch, {width}]" not in steps


def test_one_hot_leaves_that_no_product_reads(tael, tmp_path, forest):
    perceptron(tmp_path, forest.one_hot.shape[1], "float[n, WIDTH] leaves", "x = Tanh(leaves)")
    assert_agrees(tael, describe(tmp_path, {"leaves": "leaf_one_hot"}), {"leaves": forest.one_hot})


def test_a_fixed_width_for_each_tree(tael, tmp_path, forest):
    x = np.eye(31, dtype=np.float32)[forest.leaves].reshape(len(X), -1)
    perceptron(tmp_path, 31 * TREES)
    assert_agrees(tael, describe(tmp_path, {"x": "leaf_one_hot"}, leaf_stride=31), {"x": x})


def embedding_network(folder):
    text = f"""net (int64[n, {TREES}] ids, float[n] margin) => (float[n] y) {{
        vectors = Gather(table, ids)
        pooled = ReduceMean<axes = [1, 2], keepdims = 0>(vectors)
        y = Add(pooled, margin)
    }}"""
    onnx_runs.save(folder, text, table=weights(31 * TREES, 4))


def test_leaves_as_embedding_ids(tael, tmp_path, forest):
    embedding_network(tmp_path)
    ids = np.nonzero(forest.one_hot)[1].reshape(len(X), TREES)
    hybrid = describe(tmp_path, {"ids": "leaf_ids", "margin": "margin"})
    assert_agrees(tael, hybrid, {"ids": ids, "margin": forest.margins.ravel()})


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_the_libraries_own_leaf_numbers(tael, tmp_path, library):
    forest = Forest(library, tmp_path / "trees.model")
    embedding_network(tmp_path)
    hybrid = describe(tmp_path, {"ids": "leaf_numbers", "margin": "score"})
    scores = 1 / (1 + np.exp(-forest.margins.ravel()))
    assert_agrees(tael, hybrid, {"ids": forest.leaves, "margin": scores})


def test_one_engine_file_scores_a_table_with_the_same_bits_everywhere(tael, tmp_path, forest):
    folder = tmp_path / "parts"
    folder.mkdir()
    shutil.move(forest.path, folder)
    network = perceptron(folder, forest.one_hot.shape[1])
    expected = onnx_runs.run_onnxruntime(network, {"x": forest.one_hot})["y"]
    engine = tmp_path / "hybrid.tael"
    tael("build", describe(folder, {"x": "leaf_one_hot"}), "-o", engine)
    shutil.rmtree(folder)

    table = pd.DataFrame(X.astype(float), columns=list("abcdefg"))
    alone = score_table(tael, engine, table, "--batch-size", 1)
    np.testing.assert_allclose(alone, expected, atol=1e-5)
    for device, env in PATHS:
        assert_same_bits(score_table(tael, engine, table, "--device", device, env=env), alone)


@pytest.mark.sanitized
def test_a_faulty_description(tael, tmp_path, subtests):
    Forest("lightgbm", tmp_path / "trees.model")
    perceptron(tmp_path, 12)
    good = {"x": ["features", "leaf_numbers"]}
    tael("inspect", describe(tmp_path, good))
    for inputs, more, complaint in [
        ({"x": "leaf_one_hot"}, {}, "but the network takes float32 [batch, 12]"),
        ({"x": "leaves"}, {}, "inputs.x: 'leaves' is not one of"),
        ({"x": []}, {}, "the list is empty"),
        ({"z": "margin"}, {}, "inputs.z: the network has no such input"),
        ({}, {}, "at least one input"),
        ({"x": "leaf_ids"}, {"leaf_stride": 4}, "leaf_stride must be larger"),
        ({"x": "leaf_ids"}, {"leaf_stride": 2_000_000_000}, "at most"),
        (good, {"tael_hybrid": 2}, "reads version 1"),
        (good, {"forrest": 1}, "forrest: this is not one of"),
        (good, {"forest": "model.onnx"}, "forest: expected a model of one forest"),
        (good, {"forest": "absent.json"}, "absent.json"),
        (good, {"forest": "../trees.model"}, "in the description's folder"),
        (good, {"network": "hybrid.json"}, "cannot be a part of another"),
    ]:
        with subtests.test(complaint):
            assert complaint in tael.refusal("inspect", describe(tmp_path, inputs, **more))


def test_no_output_overwrites_a_part(tael, tmp_path):
    forest = Forest("xgboost", tmp_path / "trees.model")
    network = perceptron(tmp_path, 1)
    hybrid = describe(tmp_path, {"x": "margin"})
    row = ",".join(map(str, X[0])).encode()
    for part in (forest.path, network):
        assert "would overwrite" in tael.refusal("build", hybrid, "-o", part)
        assert "would overwrite" in tael.refusal("score", hybrid, "-", "-o", part, stdin=row)
