"""Fitted Python objects against their own predict_proba, from raw rows to scores."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.timing import on_cores, python_contender

TRAINING_ROWS = 5000
LEAST_LEAD = 2.0
NUMBERS = [f"amount_{i}" for i in range(12)]
TEXTS = {f"kind_{i}": count for i, count in enumerate([2, 3, 5, 8, 12, 40])}


def applications(rows: int) -> tuple[Any, Any]:
    """Made-up rows in which a twentieth of the values are missing, and whether each went bad."""
    import pandas as pd

    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(size=(rows, len(NUMBERS))).round(2), columns=NUMBERS)
    risk = np.log1p(frame.to_numpy()) @ random.normal(size=len(NUMBERS)) + random.normal(size=rows)
    for name, count in TEXTS.items():
        codes = random.integers(count, size=rows)
        frame[name] = np.array([f"category {code}" for code in range(count)], object)[codes]
        risk += random.normal(size=count)[codes]
    return frame.mask(random.random(frame.shape) < 0.05), risk > np.median(risk)


def unfitted_models() -> dict[str, Callable[[], Any]]:
    from interpret.glassbox import ExplainableBoostingClassifier
    from lightgbm import LGBMClassifier
    from optbinning import BinningProcess, Scorecard
    from sklearn import ensemble, preprocessing
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from xgboost import XGBClassifier

    def pipeline(last: Any, scaler: Any = None, encoder: Any = None) -> Any:
        scaler = scaler or preprocessing.StandardScaler()
        encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
        columns = make_column_transformer(
            (make_pipeline(SimpleImputer(strategy="median"), scaler), NUMBERS),
            (make_pipeline(SimpleImputer(strategy="most_frequent"), encoder), list(TEXTS)),
        )
        return make_pipeline(columns, last)

    return {
        "logistic": lambda: pipeline(LogisticRegression()),
        "xgboost": lambda: pipeline(XGBClassifier(n_jobs=1)),
        "lightgbm": lambda: pipeline(
            LGBMClassifier(n_jobs=1, verbose=-1),
            preprocessing.PowerTransformer(),
            preprocessing.TargetEncoder(),
        ),
        "forest": lambda: pipeline(ensemble.RandomForestClassifier(max_depth=10, random_state=0)),
        "perceptron": lambda: pipeline(
            MLPClassifier(max_iter=10, random_state=0),
            preprocessing.QuantileTransformer(output_distribution="normal"),
        ),
        "calibrated": lambda: pipeline(
            CalibratedClassifierCV(
                ensemble.HistGradientBoostingClassifier(), method="isotonic", cv=3
            ),
            encoder=preprocessing.OrdinalEncoder(),
        ),
        "scorecard": lambda: Scorecard(BinningProcess([*NUMBERS, *TEXTS]), LogisticRegression()),
        "ebm": lambda: ExplainableBoostingClassifier(
            interactions=10, outer_bags=1, max_rounds=100, n_jobs=1
        ),
    }


def pipelines_suite(settings: Settings) -> Iterator[Figure]:
    from threadpoolctl import threadpool_limits

    if settings.workloads:  # These models are none of the catalogue's.
        return
    frame, bad = applications(max(settings.csv_rows, TRAINING_ROWS))
    training, many = frame[:TRAINING_ROWS], frame[: settings.csv_rows]
    records = frame[:256].to_dict("records")
    single_rows = [frame[row : row + 1] for row in range(len(records))]
    for name, make in unfitted_models().items():
        with warnings.catch_warnings(), threadpool_limits(1), on_cores(1):
            warnings.simplefilter("ignore")
            original = make().fit(training, bad[:TRAINING_ROWS])
            model = settings.tael.python_package().load(original, check=training)
            sizes = {"one row": (records, single_rows), f"{len(many):,} rows": ([many], [many])}
            times = {
                size: settings.schedule.race(
                    {
                        "tael": python_contender(model.predict, ours),
                        "original": python_contender(original.predict_proba, theirs),
                    }
                )
                for size, (ours, theirs) in sizes.items()
            }
        for size, race in times.items():
            own, other = race["tael"].p50_us, race["original"].p50_us
            detail = f"{number(own)} µs against {number(other)} µs"
            yield Figure(name, f"Lead, {size}", other / own, "x", detail, at_least=LEAST_LEAD)
