"""Attributions for one row, beside XGBoost's."""

import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.agreement import check_scores
from bench.model import ROWS, Array, BenchError, Model
from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.timing import Timing, on_cores, python_contender
from bench.workloads.catalog import STANDARD, VARIANTS
from bench.workloads.forests import make_stump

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


def _check(settings: Settings, model: Model, expected: Array, folder: Path) -> None:
    np.save(folder / "rows.npy", np.load(model.rows_path)[: len(expected)])
    table = settings.tael("score", model.path, folder / "rows.npy", "--explain")
    values = np.loadtxt(io.StringIO(table), delimiter=",", skiprows=1)
    check_scores("tael score --explain", values[:, 1:], expected, TOLERANCE)


def _race(settings: Settings, model: Model, folder: Path) -> dict[str, Timing]:
    call, rows = _contributions(model)
    _check(settings, model, np.vstack([call(row) for row in rows[:CHECKED_ROWS]]), folder)
    np.save(folder / "group.npy", np.load(model.rows_path)[-REFERENCE_ROWS:])
    timed = (model.path, {ROWS: model.rows_path}, 1, "--explain")
    return settings.schedule.race(
        {
            "cover": settings.tael.contender(*timed),
            "group": settings.tael.contender(*timed, "--reference", folder / "group.npy"),
            "peer": python_contender(call, rows),
            "empty": python_contender(*_contributions(make_stump(model))),
        }
    )


def explaining_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(STANDARD["xgb"], VARIANTS["xgb-odd"], VARIANTS["xgb-deep"]):
        model = settings.store.model(workload, [1])
        with tempfile.TemporaryDirectory() as folder, on_cores(1):
            times = _race(settings, model, Path(folder))
        theirs = times["peer"].less(times["empty"]).p50_us
        for name, method in [("cover", "by cover"), ("group", f"against {REFERENCE_ROWS} rows")]:
            ours = times[name].p50_us
            yield Figure(
                workload.name,
                f"Lead, {method}",
                theirs / ours,
                "x",
                f"{number(ours)} µs against {number(theirs)} µs",
                at_least=LEAD if (workload.name, name) == ("xgb", "cover") else None,
            )
