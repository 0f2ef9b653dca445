"""Pipelines that are drawn at random from the supported steps score as the originals do."""

from functools import partial

import pytest
from fitted_cases import (
    LAST_STEPS,
    NUMBERS,
    assert_equal_scores,
    original_scores,
    random_pipeline,
    rows_at_thresholds,
)


@pytest.mark.parametrize("last", LAST_STEPS)
@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 9))]
)
def test_on_missing_and_unseen_values(last, seed):
    pipeline, rows = random_pipeline(last, seed)
    assert_equal_scores(pipeline, rows, check=rows)


@pytest.mark.parametrize("last", ["xgboost", "histogram", "linear"])
@pytest.mark.parametrize("seed", [30, 31])
def test_on_float32_columns(last, seed):
    pipeline, rows = random_pipeline(last, seed, dict.fromkeys(NUMBERS, "float32"))
    assert_equal_scores(pipeline, rows, example=rows)


@pytest.mark.parametrize("last", ["xgboost", "lightgbm", "catboost", "histogram", "forest"])
@pytest.mark.parametrize("seed", [20, pytest.param(21, marks=pytest.mark.long)])
def test_on_both_sides_of_its_thresholds(last, seed):
    pipeline, rows = random_pipeline(last, seed)
    edges = rows_at_thresholds(partial(original_scores, pipeline), rows[-200:], NUMBERS)
    below, above = original_scores(pipeline, edges).reshape(2, len(edges) // 2, -1)
    assert (abs(below - above).max(axis=1) > 1e-4).sum() > 20
    assert_equal_scores(pipeline, edges)
