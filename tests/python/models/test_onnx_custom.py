"""Custom operators, through the worked example."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_runs import refusal, run

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/custom-operator"
FEEDS = {
    "loan": np.float32([[10_000, 0.06, 36], [1200, 0, 12]] * 40),
    "income": np.float32([[1000], [400]] * 40),
}


def compile_library(folder, old="", new=""):
    source = (EXAMPLE / "instalment.c").read_text()
    assert old in source
    library = folder / "instalment.so"
    command = ["cc", "-shared", "-fPIC", "-I", ROOT / "include", "-xc", "-", "-o", library, "-lm"]
    subprocess.run(command, input=source.replace(old, new), text=True, check=True)
    return library


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    subprocess.run([sys.executable, EXAMPLE / "make_model.py", path], check=True)
    return path


@pytest.mark.sanitized
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_example(tael, model, library, device):
    burden = run(tael, model, FEEDS, "--op-library", library, "--device", device)["burden"]
    np.testing.assert_allclose(burden[:, 0], [0.30421937, 0.25] * 40, rtol=1e-6)


def test_rejected_row_fails_alone(tael, model, library):
    loans = FEEDS["loan"].copy()
    loans[70, 2] = 0
    message = refusal(tael, model, FEEDS | {"loan": loans}, "--op-library", library)
    assert "row 70" in message and "Instalment rejected" in message and "1 of 80" in message


def test_a_model_without_its_library_says_so(tael, model):
    assert "--op-library" in refusal(tael, model, FEEDS)


def test_a_library_that_changed_is_not_taken_for_the_new_one(model, tmp_path):
    library = compile_library(tmp_path)
    (tmp_path / "new").mkdir()
    newer = compile_library(tmp_path / "new", ".version = 1", ".version = 2")
    load = f"tael.load('{model}', op_libraries=['{library}'])"
    replace = f"os.rename('{newer}', '{library}')"
    script = f"import os, tael; {load}; {load}; print('twice'); {replace}; {load}"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT / "build/python"
    )
    assert done.stdout == "twice\n" and "has changed since" in done.stderr


def test_engine_file_needs_the_same_operator(tael, model, library, tmp_path):
    engine = tmp_path / "model.tael"
    tael("build", model, "-o", engine, "--op-library", library)
    twice = ["--op-library", library] * 2
    assert run(tael, engine, FEEDS, *twice)["burden"][1] == 0.25
    assert "add --op-library" in refusal(tael, engine, FEEDS)
    newer = compile_library(tmp_path, ".version = 1", ".version = 2")
    assert "built with version 1" in refusal(tael, engine, FEEDS, "--op-library", newer)
    assert "already has" in refusal(tael, engine, FEEDS, *twice, "--op-library", newer)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("= TAEL_OP_INTERFACE", "= 99", "version 99 of the interface"),
        ("* tael_op(", "* other(", "does not export tael_op"),
        (".compute = compute", ".compute = NULL", "lacks its domain, its name or a function"),
        ('"Instalment",', '"Other",', "Tael lacks here are: com.example.Instalment"),
        ('"payments_per_year", NULL', '"payments_per_year", "fee", NULL', "'fee' is missing"),
        ("shape[0] != 3", "shape[0] != 4", "Instalment takes rows of three"),
        (".rank = 1, .shape", ".rank = 9, .shape", "too many axes"),
    ],
)
def test_unsuitable_library(tael, model, tmp_path, old, new, complaint):
    library = compile_library(tmp_path, old, new)
    assert complaint in tael.refusal("inspect", model, "--op-library", library)


def test_file_that_is_no_library(tael, model):
    assert "cannot load the library" in tael.refusal("inspect", model, "--op-library", model)
