"""Loading and scoring PMML, CatBoost's .cbm and Treelite's checkpoints, against their readers."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from bench.agreement import check_scores
from bench.model import Array
from bench.records import Figure
from bench.settings import Settings
from bench.tables import number
from bench.timing import on_cores, python_contender

LEAD = 2.0
BATCHES = (1, 1000)
CATEGORIES = ["job", "region"]


@dataclass(frozen=True)
class Case:
    """A file, and how its own reader loads it, takes a table and scores that."""

    path: Path
    peer: str
    load: Callable[[Path], Any]
    argument: Callable[[pd.DataFrame], Any]
    predict: Callable[[Any, Any], Any]
    scores: Callable[[Any], Array]  # Of the positive class, from what `predict` gave.
    dropped: tuple[str, ...] = ()  # The columns that the model does not read.


def _applicants(count: int) -> tuple[pd.DataFrame, Array]:
    random = np.random.default_rng(0)
    numbers = random.normal(size=(count, 24)).astype(np.float32).astype(np.float64)
    frame = pd.DataFrame(numbers).add_prefix("v")
    risk = np.tanh(numbers @ random.normal(size=(24, 6))).sum(axis=1)
    for name, size in zip(CATEGORIES, (8, 40), strict=True):
        codes = random.integers(size, size=count)
        frame[name] = [f"{name}{code}" for code in codes]
        risk += random.normal(size=size)[codes]
    return frame, (risk + random.normal(size=count) > 1).astype(int)


def _pmml(path: Path, model: Any, frame: pd.DataFrame, bad: Array) -> Case:
    import pypmml
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler
    from sklearn2pmml import sklearn2pmml
    from sklearn2pmml.pipeline import PMMLPipeline

    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), CATEGORIES), remainder=StandardScaler()
    )
    fitted = PMMLPipeline([("columns", columns), ("model", model)])
    sklearn2pmml(fitted.fit(frame, pd.Series(bad, name="bad")), str(path))
    # pypmml is quickest with JSON, which crosses to Java in one piece.
    return Case(
        path,
        "pypmml",
        lambda file: pypmml.Model.fromFile(str(file)),
        lambda rows: json.dumps(rows.to_dict("records")),
        lambda reader, text: reader.predict(text),
        lambda text: np.array([row["probability(1)"] for row in json.loads(text)]),
    )


def _pmml_logistic(folder: Path, frame: pd.DataFrame, bad: Array) -> Case:
    from sklearn.linear_model import LogisticRegression

    return _pmml(folder / "logistic.pmml", LogisticRegression(), frame, bad)


def _pmml_boosted(folder: Path, frame: pd.DataFrame, bad: Array) -> Case:
    from lightgbm import LGBMClassifier

    return _pmml(folder / "boosted.pmml", LGBMClassifier(n_estimators=300, verbose=-1), frame, bad)


def _cbm(folder: Path, frame: pd.DataFrame, bad: Array) -> Case:
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(300, verbose=0, allow_writing_files=False)
    model.fit(frame, bad, cat_features=CATEGORIES).save_model(folder / "boosted.cbm")
    return Case(
        folder / "boosted.cbm",
        "CatBoost",
        lambda file: CatBoostClassifier().load_model(file),
        lambda rows: rows,
        lambda reader, rows: reader.predict_proba(rows, thread_count=1),
        lambda found: np.asarray(found[:, 1]),
    )


def _checkpoint(folder: Path, frame: pd.DataFrame, bad: Array) -> Case:
    import treelite
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(100, max_depth=10, random_state=0)
    model.fit(frame.drop(columns=CATEGORIES).to_numpy(), bad)
    treelite.sklearn.import_model(model).serialize(folder / "forest.tl")
    return Case(
        folder / "forest.tl",
        "Treelite",
        treelite.Model.deserialize,
        np.ascontiguousarray,
        lambda reader, rows: treelite.gtil.predict(reader, rows, nthread=1),
        lambda found: np.asarray(found[:, 0, 1]),
        tuple(CATEGORIES),
    )


def _figures(settings: Settings, case: Case, frame: pd.DataFrame) -> Iterator[Figure]:
    tael = settings.tael.python_package()

    def lead(measure: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> Figure:
        calls = {"Tael": ours, case.peer: theirs}
        with on_cores(1):
            times = settings.schedule.race(
                {name: python_contender(lambda f: f(), [call]) for name, call in calls.items()}
            )
        own, other = times["Tael"].p50_us, times[case.peer].p50_us
        detail = f"{number(own)} µs against {number(other)} µs for {case.peer}"
        return Figure(case.path.name, measure, other / own, "x", detail, at_least=LEAD)

    model, reader = tael.load(case.path, threads=1), case.load(case.path)
    frame = frame.drop(columns=list(case.dropped))

    def scoring(batch: int) -> Figure:
        argument = case.argument(frame[:batch])
        rows = argument if isinstance(argument, np.ndarray) else frame[:batch]
        expected = case.scores(case.predict(reader, argument))
        check_scores("Tael", np.ravel(model.predict(rows)), expected, 1e-6)
        return lead(
            f"Lead at a batch of {batch:,}",
            lambda: model.predict(rows),
            lambda: case.predict(reader, argument),
        )

    yield lead(
        "Lead in loading the file",
        lambda: tael.load(case.path, threads=1),
        lambda: case.load(case.path),
    )
    yield from map(scoring, BATCHES)


def formats_suite(settings: Settings) -> Iterator[Figure]:
    frame, bad = _applicants(5000)
    for make in [] if settings.workloads else [_pmml_logistic, _pmml_boosted, _cbm, _checkpoint]:
        with TemporaryDirectory() as folder:
            yield from _figures(settings, make(Path(folder), frame, bad), frame)
