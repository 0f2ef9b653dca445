"""Model files as people save them, files that are not models, and damaged ones."""

import gzip
import io
import json
import pickle
import re
import struct
import zipfile

import joblib
import lightgbm
import numpy as np
import pytest
import tree_rows
import xgboost
from tree_checks import assert_refuses_damage, assert_same_bits, run_rows

pytestmark = pytest.mark.sanitized

X, SIGNAL = tree_rows.training_data(0, np.float32)


@pytest.fixture(scope="module")
def xgb():
    data = xgboost.DMatrix(X, SIGNAL, feature_types=["q"] * 5 + ["c"] * 2, enable_categorical=True)
    return xgboost.train({"nthread": 1, "max_depth": 3}, data, 3)


@pytest.fixture(scope="module")
def lgb():
    parameters = {"num_threads": 1, "verbose": -1, "num_leaves": 6, "min_data_per_group": 5}
    data = lightgbm.Dataset(X, SIGNAL, categorical_feature=[5, 6])
    return lightgbm.train(parameters | {"linear_tree": True}, data, 3)


@pytest.fixture(scope="module")
def files(xgb, lgb):
    return {
        "json": bytes(xgb.save_raw("json")),
        "ubj": bytes(xgb.save_raw("ubj")),
        "txt": lgb.model_to_string().encode(),
    }


@pytest.fixture
def write(tmp_path):
    """Writes a file whose name says nothing of its format."""

    def write(content):
        path = tmp_path / "model.bin"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("kind", ["json", "txt"])
def test_text_saved_on_windows(tael, files, write, kind, encoding):
    expected, _ = run_rows(tael, write(files[kind]), X)
    text = files[kind].decode()
    if kind == "json":
        text = json.dumps(json.loads(text), indent=2, sort_keys=True)
    saved = f"\n{text}\n\n".replace("\n", "\r\n").encode(encoding)
    assert_same_bits(run_rows(tael, write(saved), X)[0], expected)


def test_lines_that_end_in_a_lone_carriage_return(tael, files, write):
    expected, _ = run_rows(tael, write(files["txt"]), X)
    assert_same_bits(run_rows(tael, write(files["txt"].replace(b"\n", b"\r")), X)[0], expected)


def test_a_model_through_a_pipe(tael, files):
    assert "XGBoost" in tael("inspect", "/dev/stdin", stdin=files["ubj"]).stdout


@pytest.mark.parametrize("kind", ["ubj", "txt"])
def test_an_engine_file_keeps_the_results_and_its_options(tael, files, write, tmp_path, kind):
    engine, flags = tmp_path / "model.json", ["--missing", "0"] if kind == "ubj" else []
    tael("build", write(files[kind]), "-o", engine, *flags)
    assert_same_bits(run_rows(tael, engine, X)[0], run_rows(tael, write(files[kind]), X, *flags)[0])
    for option in [["--all-rounds"], ["--missing", "1"], ["--extra-output", "x"]]:
        assert "build it again" in tael.refusal("inspect", engine, *option)


def test_an_option_for_another_format_is_refused(tael, files, write):
    assert "only for XGBoost" in tael.refusal("inspect", write(files["txt"]), "--missing", "0")
    assert "only for ONNX" in tael.refusal("inspect", write(files["json"]), "--extra-output", "x")


def zipped(name):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(name, "")
    return archive.getvalue()


def joblib_bytes(model, compress):
    file = io.BytesIO()
    joblib.dump(model, file, compress=compress)
    return file.getvalue()


def dump(booster, dump_format):
    file = io.StringIO()
    booster.dump_model(file, dump_format=dump_format)
    return file.getvalue()


def test_what_is_not_a_model_gets_advice(tael, xgb, lgb, files, write, subtests):
    legacy = struct.pack("<fI128xQ", 0.5, 7, 10) + b"reg:linear" + struct.pack("<Q", 6) + b"gbtree"
    cases = [
        (b"", "empty"),
        (b"\xef\xbb\xbf\r\n", "empty"),
        (legacy + bytes(120), "truncated or damaged"),
        (b"CONFIG-offset:" + bytes(8) + legacy, "snapshot of its memory"),
        (dump(xgb, "text"), "XGBoost's dump_model"),
        (dump(xgb, "json"), "XGBoost's dump_model"),
        (xgb.save_config(), "training configuration"),
        (json.dumps(lgb.dump_model()), "LightGBM's dump_model"),
        (pickle.dumps(xgb), "pickle"),
        (pickle.dumps(lgb, protocol=0), "pickle"),
        (joblib_bytes(xgb, 0), "tael.load(joblib.load(path)"),
        (joblib_bytes(xgb, 3), "joblib"),
        (gzip.compress(files["json"]), "Decompress"),
        (zipped("archive/data.pkl"), "torch.onnx.export"),
        (zipped("model.json"), "Unpack"),
        (b"CBM1" + bytes(64), "truncated or damaged"),
        (b"ftrt" + bytes(64), "TensorRT plan"),
        (b"ptrt" + bytes(64), "TensorRT plan"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        ("id,income\n1,2000\n", "table of data"),
        ("id;income\r\n1;2000\r\n".encode("utf-16"), "table of data"),
        ('{"income": 2000}', "not that of a model"),
        (bytes(100), "Tael reads XGBoost"),
    ]
    for content, advice in cases:
        with subtests.test(advice):
            message = tael.refusal("inspect", write(content))
            assert "model.bin" in message and advice in message


def test_paths_that_are_not_files(tael, tmp_path):
    assert "is a folder" in tael.refusal("inspect", tmp_path)
    assert "absent.json" in tael.refusal("inspect", tmp_path / "absent.json")


TREE = "gradient_booster.model.trees.0"


@pytest.mark.parametrize(
    ("place", "value", "complaint"),
    [
        ("learner_model_param.num_class", "2000000000", "classes or targets"),
        ("learner_model_param.num_feature", "2000000000", "features, but found 2000000000"),
        ("learner_model_param.num_feature", "2", "splits on feature"),
        ("learner_model_param.base_score", "[1,2]", "2 scores for 1 outputs"),
        ("learner_model_param.base_score", "half", "base_score: expected a number"),
        ("objective.name", "reg:future", "'reg:future' is not supported"),
        ("gradient_booster.name", "gbnet", "'gbnet' is not supported"),
        ("gradient_booster.weight_drop", [1], "expected 3 numbers"),
        ("gradient_booster.model.tree_info.1", 7, "trees[1]: the tree adds to output 7"),
        ("attributes.best_iteration", "9", "--all-rounds"),
        ("feature_names", list("abcdefa"), "two features are named 'a'"),
        (f"{TREE}.left_children.1", 0, "reached twice"),
        (f"{TREE}.right_children.0", 1, "reached twice"),
        (f"{TREE}.right_children.0", 99, "leads to node 99"),
        (f"{TREE}.right_children.0", 2**40, "32-bit integer"),
        (f"{TREE}.split_type.0", 2, "unknown split type"),
        (f"{TREE}.split_conditions", [1.0], "trees[0].split_conditions: expected"),
        (f"{TREE}.categories_sizes.0", 2**31 - 1, "out of range"),
        (f"{TREE}.tree_param.size_leaf_vector", "2000000000", "the leaves have 2000000000"),
    ],
)
def test_an_absurd_xgboost_model(tael, files, write, place, value, complaint):
    model = json.loads(files["json"])
    *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
    holder = model["learner"]
    for step in steps:
        holder = holder[step]
    holder[last] = value
    assert complaint in tael.refusal("inspect", write(json.dumps(model)))


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("version", "v9", "'v9' is not supported"),
        ("num_class", "2000000000", "2000000000 classes"),
        ("num_tree_per_iteration", "2000000000", "classes or targets"),
        ("max_feature_idx", "2147483647", "features, but found"),
        ("objective", "future", "'future' is not supported"),
        ("tree_sizes", "", "tree_sizes lists 2 trees"),
        ("num_leaves", "2000000000", "expected 2000000000 numbers"),
        ("num_cat", "2000000000", "cat_boundaries"),
        ("split_feature", "7", "splits on feature 7"),
        ("left_child", "0", "reached twice"),
        ("right_child", "-2147483648", "out of range"),
        ("decision_type", "12", "unknown decision_type"),
        ("threshold", "1,5", "threshold: expected a number, but found '1,5'"),
        ("num_features", "2000000000", "leaf_features"),
    ],
)
def test_an_absurd_lightgbm_model(tael, files, write, key, value, complaint):
    text = re.sub(rf"(?m)^{key}=\S*", f"{key}={value}", files["txt"].decode(), count=1)
    assert complaint in tael.refusal("inspect", write(text))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        pytest.param("[" * 100_000 + "]" * 100_000, "nested more than", id="deep JSON"),
        pytest.param(b"{i\x01a" + b"[" * 100_000, "nests", id="deep UBJSON"),
        pytest.param(b"{i\x01a[$d#L" + struct.pack(">q", 2**62), "past the end", id="long list"),
        pytest.param(b"{L" + struct.pack(">q", -1), "past the end", id="negative length"),
        pytest.param('{"learner": {}}\n{"learner": {}}', "line 2, column 1", id="two documents"),
        pytest.param('{\n"a": [1,\n 2 3]}', "line 3", id="no comma"),
    ],
)
def test_an_absurd_document(tael, write, content, complaint):
    assert complaint in tael.refusal("inspect", write(content))


@pytest.mark.parametrize("kind", ["json", "ubj", "txt"])
def test_damage_never_crashes(tael, files, tmp_path, kind):
    np.save(tmp_path / "rows.npy", X[:20])
    # What follows LightGBM's trees is optional, and changes nothing in this model.
    content = re.sub(rb"(?s)(end of trees).*", rb"\1", files[kind])
    command = ["run", "--input", tmp_path / "rows.npy", "-o", tmp_path, "--threads", 1]
    assert_refuses_damage(tael, content, tmp_path, command, len(content))
