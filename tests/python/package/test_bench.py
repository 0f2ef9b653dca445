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


def test_a_new_run_leaves_no_old_figure_of_its_workload():
    done = python(
        "-c",
        "from bench.records import Figure, Section\n"
        "def run(*rows): return Section('', {}, [Figure(*row, 1, 'x') for row in rows])\n"
        "both = run(('a', 'for 3 s'), ('b', 'for 3 s')).updated_by(run(('a', 'for 4 s')))\n"
        "print([(row.workload, row.measure) for row in both.records])",
    )
    assert done.stdout == "[('a', 'for 4 s'), ('b', 'for 3 s')]\n", done.stderr


def test_a_part_of_a_suite_keeps_the_other_rows():
    done = python(
        "-c",
        "from bench.records import Comparison, Failure, Section\n"
        "def row(name): return Comparison(name, 1, 1, 1, {'peer': (2, 2)})\n"
        "old = Section('one', {}, [row('a'), Failure('b', 1, 'refused')])\n"
        "both = old.updated_by(Section('another', {}, [row('b')]))\n"
        "print([(r.workload, r.lead, r.note) for r in both.records])",
    )
    assert done.stdout == "[('a', 2.0, 'measured on one'), ('b', 2.0, None)]\n", done.stderr


def test_means_keep_padded_text_apart_and_count_the_failures():
    done = python(
        "-c",
        "from bench.pages import ROOT, pages\n"
        "from bench.__main__ import RESULTS\n"
        "from bench.records import Comparison, Failure, Section, load_results\n"
        "def row(name, ort, openvino):\n"
        "    peers = {'ONNX Runtime': (ort, 0), 'OpenVINO': (openvino, 0)}\n"
        "    return Comparison(name, 1, 1, 1, peers)\n"
        "rows = [row('tcn', 2, 0.5), row('gpt2', 8, 18), row('gpt2-padded', 50, 50)]\n"
        "zoo = Section('', {}, [*rows, Failure('din', 1, 'refused')])\n"
        "print(pages(load_results(RESULTS) | {'zoo': zoo})[ROOT / 'README.md'])",
    )
    lines = [[cell.strip() for cell in line.split("|")] for line in done.stdout.splitlines()]
    one_row = {cells[1]: cells[3] for cells in lines if len(cells) == 6}
    assert one_row["2 files of real networks, one CPU thread"] == "4.00x", done.stderr
    assert one_row["The same files"] == "2.00x"
    assert one_row["The median of those files"] == "4.25x"
    assert one_row["Padded text, one CPU thread"] == "50.0x"
    assert "in 1 of 3 measurements; files with no time, which the means leave out: 1" in done.stdout


def test_the_pages_show_the_stored_results():
    done = python(
        "-c",
        "from bench.__main__ import RESULTS, load_results, pages\n"
        "filled = pages(load_results(RESULTS))\n"
        "print([path.name for path, text in filled.items() if path.read_text() != text])",
    )
    assert done.stdout == "[]\n", done.stderr
