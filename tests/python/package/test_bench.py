"""The benchmark's harness, on a tiny model. No test here asserts a time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xgboost

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture
def models(tmp_path):
    rows = np.random.default_rng(0).standard_normal((300, 5), np.float32)
    table = xgboost.DMatrix(rows, rows[:, 0] * rows[:, 1] > 0)
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, table, 5)
    booster.save_model(tmp_path / "xgb.json")
    np.save(tmp_path / "xgb_rows.npy", rows)
    return tmp_path


def python(*words, env=None):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, env=os.environ | (env or {})
    )


def bench(program, models, *words, env=None):
    quick = ["--rounds", 1, "--seconds", 0.005, "--suite", "cpu", "--batch", "1,70"]
    return python("-m", "bench", "--tael", program, "--models", models, *quick, *words, env=env)


def test_reports_each_batch_beside_the_peers(tael, models):
    done = bench(tael.path, models, "xgb", "--json", models / "results.json")
    assert done.returncode == 0, done.stderr
    records = json.loads((models / "results.json").read_text())["cpu"]["records"]
    assert [(row["batch"], row.get("target")) for row in records] == [(1, 6), (70, None)]
    for row in records:
        assert "XGBoost" in row["peers"]
        assert "TL2cgen" in row["not_run"]
        assert "ONNX Runtime" in row["peers"] | row["not_run"]
    assert done.stdout.count("| `xgb` |") == 2


def test_avx512_is_hidden_from_the_peers():
    # NumPy asks the processor as they do, when it is imported.
    found = "__import__('numpy')._core._multiarray_umath.__cpu_features__"
    done = python(
        "-c",
        "from functools import partial\n"
        "from bench.avx2 import with_avx2_only\n"
        f"has = with_avx2_only(partial(eval, {found!r}))\n"
        "print(has and (has['SSE2'], has['AVX512F']))",
    )
    if done.stdout == "None\n":
        pytest.skip("this machine cannot make CPUID fault")
    assert done.stdout == "(True, False)\n", done.stderr


def test_wrong_scores_are_never_timed(tael, models):
    document = json.loads((models / "xgb.json").read_text())
    document["learner"]["learner_model_param"]["base_score"] = "0.25"
    (models / "other.json").write_text(json.dumps(document))
    mistaken = models / "tael"
    mistaken.write_text(
        f'#!/bin/sh\nc=$1; shift 2; exec "{tael.path}" $c "{models}/other.json" "$@"'
    )
    mistaken.chmod(0o755)
    done = bench(mistaken, models, "xgb")
    assert done.returncode == 1
    assert "Tael on xgb" in done.stderr and "is off by" in done.stderr
    assert done.stdout == ""


def test_names_the_missing_reference_folder(tael, tmp_path):
    done = bench(tael.path, tmp_path, "lgb", env={"TAEL_SHARED": str(tmp_path / "nowhere")})
    assert done.returncode == 1
    assert "TAEL_SHARED" in done.stderr and "Traceback" not in done.stderr


def test_a_new_run_leaves_no_old_figure_of_its_workload():
    done = python(
        "-c",
        "from bench.records import Figure, Section\n"
        "def run(*rows): return Section('', {}, [Figure(*row, 1, 'x') for row in rows])\n"
        "both = run(('a', 'for 3 s'), ('b', 'for 3 s')).updated_by(run(('a', 'for 4 s')))\n"
        "print([(row.workload, row.measure) for row in both.records])",
    )
    assert done.stdout == "[('a', 'for 4 s'), ('b', 'for 3 s')]\n", done.stderr


def test_the_page_shows_the_stored_results():
    done = python(
        "-c",
        "from bench.__main__ import PAGE, RESULTS, fill_page, load_results\n"
        "print(fill_page(PAGE.read_text(), load_results(RESULTS)), end='')",
    )
    assert done.stdout == (ROOT / "docs/performance.md").read_text(), done.stderr
