"""Attributions for one row, beside XGBoost's and the shap package's."""

import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.compare import check_scores
from bench.make_forests import make_stump
from bench.model import ROWS, Array, BenchError, Model
from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.timing import Contender, on_cores, python_contender
from bench.workloads import STANDARD, VARIANTS

LEAD = 10.0
REFERENCE_ROWS = 100
CHECKED_ROWS = 8
TOLERANCE = 1e-4  # XGBoost adds tens of thousands of terms in float32.


def _booster(model: Model) -> Any:
    try:
        import xgboost
    except ImportError as error:
        raise BenchError("not run: it needs XGBoost") from error
    return xgboost.Booster({"nthread": 1}, model_file=model.path)


def _contributions(model: Model) -> tuple[Callable[[Any], Array], list[Any]]:
    """XGBoost's call, and single rows that are already in its own format."""
    booster = _booster(model)
    from xgboost import DMatrix

    rows = [DMatrix(row[None], nthread=1) for row in np.load(model.rows_path)[:200]]
    return lambda row: booster.predict(row, pred_contribs=True, validate_features=False), rows


def _checked(settings: Settings, model: Model, expected: Array, *flags: object) -> Contender:
    """Tael, once it has given the values that the peer gives for the first rows."""
    with tempfile.NamedTemporaryFile(suffix=".npy") as rows:
        np.save(rows.name, np.load(model.rows_path)[: len(expected)])
        table = settings.tael("score", model.path, rows.name, "--explain", *flags)
    values = np.loadtxt(io.StringIO(table), delimiter=",", skiprows=1)
    check_scores("tael score --explain", values[:, 1 : 1 + expected.shape[1]], expected, TOLERANCE)
    return settings.tael.contender(model.path, {ROWS: model.rows_path}, 1, "--explain", *flags)


def _by_cover(settings: Settings, model: Model) -> tuple[float, float]:
    call, rows = _contributions(model)
    expected = np.vstack([call(row) for row in rows[:CHECKED_ROWS]])
    times = settings.schedule.race(
        {
            "tael": _checked(settings, model, expected),
            "peer": python_contender(call, rows),
            "empty": python_contender(*_contributions(make_stump(model))),
        }
    )
    return times["tael"].p50_us, times["peer"].less(times["empty"]).p50_us


def _against_group(settings: Settings, model: Model) -> tuple[float, float]:
    import shap

    rows = np.load(model.rows_path)
    group = rows[-REFERENCE_ROWS:]
    peer = shap.TreeExplainer(_booster(model), group, feature_perturbation="interventional")

    def call(some: Array) -> Any:
        return peer.shap_values(some, check_additivity=False)

    with tempfile.TemporaryDirectory() as folder:
        reference = Path(folder) / "reference.npy"
        np.save(reference, group)
        tael = _checked(settings, model, call(rows[:CHECKED_ROWS]), "--reference", reference)
        times = settings.schedule.race(
            {"tael": tael, "peer": python_contender(call, [row[None] for row in rows[:200]])}
        )
    return times["tael"].p50_us, times["peer"].p50_us


def explaining_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(STANDARD["xgb"], VARIANTS["xgb-odd"], VARIANTS["xgb-deep"]):
        model = settings.store.model(workload, [1])
        for measure, race in [
            ("Lead over XGBoost, by cover", _by_cover),
            (f"Lead over shap, against {REFERENCE_ROWS} rows", _against_group),
        ]:
            with on_cores(1):
                ours, theirs = race(settings, model)
            yield Figure(
                workload.name,
                measure,
                theirs / ours,
                "x",
                f"{number(ours)} µs against {number(theirs)} µs",
                at_least=LEAD if workload.name == "xgb" and race is _by_cover else None,
            )
