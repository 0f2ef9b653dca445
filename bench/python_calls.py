"""What the Python package adds to a call for one row."""

from collections.abc import Iterator

import numpy as np

from bench.agreement import FOREST_TOLERANCE, check_scores
from bench.pipelines import TEXTS, applications
from bench.records import Figure
from bench.settings import Settings
from bench.timing import on_cores, python_contender

MOST_ADDED_US = 1.0
MOST_RECORD_US = 10.0


def _record_figure(settings: Settings) -> Figure:
    """A forest of the usual size, with names for its columns and categories among them."""
    import xgboost

    frame, bad = applications(2000)
    frame = frame.astype(dict.fromkeys(TEXTS, "category"))
    forest = xgboost.XGBClassifier(n_estimators=500, max_depth=6, enable_categorical=True, n_jobs=1)
    model = settings.tael.python_package().load(forest.fit(frame, bad))
    records = frame[:256].to_dict("records")
    scores = np.concatenate([model.predict(record) for record in records])
    check_scores("Tael", scores, forest.predict_proba(frame[:256])[:, 1], FOREST_TOLERANCE)
    with on_cores(1):
        times = settings.schedule.race({"tael": python_contender(model.predict, records)})
    return Figure(
        "500 trees",
        "Whole call, one record as a dictionary",
        times["tael"].p50_us,
        " µs",
        f"{len(frame.columns)} columns, {len(TEXTS)} of them text",
        at_most=MOST_RECORD_US,
    )


def python_suite(settings: Settings) -> Iterator[Figure]:
    """The model is one tree of depth 1, so the whole call bounds what the package adds."""
    import pandas as pd
    import pyarrow as pa
    import xgboost

    rows = np.random.default_rng(0).normal(size=(256, 1, 23))
    stump = xgboost.XGBRegressor(n_estimators=1, max_depth=1, n_jobs=1)
    model = settings.tael.python_package().load(stump.fit(rows[:, 0], rows[:, 0, 0]))
    frames = [pd.DataFrame(row).add_prefix("x") for row in rows]
    forms = {
        "float32 array": (list(rows.astype(np.float32)), MOST_ADDED_US),
        "float64 array": (list(rows), MOST_ADDED_US),
        "data frame": (frames, None),
        "Arrow table": ([pa.table(frame) for frame in frames], None),
    }
    contenders = {form: python_contender(model.predict, x) for form, (x, _) in forms.items()}
    with on_cores(1):
        times = settings.schedule.race(contenders)
    for form, (_, most) in forms.items():
        yield Figure("stump", f"Whole call, {form}", times[form].p50_us, " µs", at_most=most)
    yield _record_figure(settings)
