"""A pipeline's attributions and reasons belong to its raw columns."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from fitted_cases import applications, fit, targets
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from tael import Decision, load

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = ["income", "job", "age", "debt", "term"]
EVERYTHING = applications(500, 5)
TRAINING, BAD = EVERYTHING[NAMES], targets(EVERYTHING, "binary")
ROWS = applications(60, 6, unseen=True)[NAMES]
FEW = {"n_estimators": 10, "max_depth": 4, "random_state": 0}


def pipeline_of(*steps):
    columns = make_column_transformer(
        (make_pipeline(pre.PowerTransformer(), SimpleImputer(add_indicator=True)), ["income"]),
        (make_pipeline(SimpleImputer(), pre.QuantileTransformer(n_quantiles=20)), ["debt"]),
        (pre.KBinsDiscretizer(4), ["age"]),
        (pre.OneHotEncoder(handle_unknown="ignore"), ["job", "term"]),
        sparse_threshold=0,
    )
    return fit(make_pipeline(columns, *steps), TRAINING, BAD)


def shapley_values(margin, rows, reference):
    """By the definition, from every set of raw columns."""
    pairs = rows.merge(reference, how="cross", suffixes=("", " of reference"))
    worth = {}
    for size in range(len(NAMES) + 1):
        for chosen in combinations(NAMES, size):
            mixed = {x: pairs[x if x in chosen else f"{x} of reference"] for x in NAMES}
            worth[frozenset(chosen)] = margin(pd.DataFrame(mixed)).reshape(len(rows), -1).mean(1)
    values = [
        sum(
            (worth[chosen | {name}] - worth[chosen])
            / (len(NAMES) * comb(len(NAMES) - 1, len(chosen)))
            for chosen in worth
            if name not in chosen
        )
        for name in NAMES
    ]
    return np.column_stack([*values, worth[frozenset()]])


def log_odds(pipeline, rows):
    probabilities = pipeline.predict_proba(rows).astype(float)
    if isinstance(pipeline[-1], RandomForestClassifier):
        return probabilities[:, 1]
    return np.log(probabilities[:, 1] / probabilities[:, 0])


@pytest.mark.parametrize(
    ("steps", "method"),
    [
        ([LogisticRegression()], "additive"),
        ([PCA(5), pre.StandardScaler(), LogisticRegression()], "additive"),
        ([XGBClassifier(**FEW)], "tree_reference"),
        ([LGBMClassifier(verbose=-1, n_jobs=1, **FEW)], "tree_reference"),
        ([HistGradientBoostingClassifier(max_iter=10)], "tree_reference"),
        ([RandomForestClassifier(**FEW)], "tree_reference"),
        (
            [CalibratedClassifierCV(GradientBoostingClassifier(**FEW), ensemble=False, cv=2)],
            "tree_reference",
        ),
        ([MLPClassifier(max_iter=5)], "sampled"),
        ([PCA(5), XGBClassifier(**FEW)], "sampled"),
        ([pre.PolynomialFeatures(), LogisticRegression()], "sampled"),
    ],
)
def test_against_the_definition(steps, method, tael, tmp_path):
    pipeline, reference = pipeline_of(*steps), TRAINING[:12]
    model = load(pipeline)
    found = model.explain(ROWS, reference)
    np.testing.assert_allclose(found.sum(axis=1), log_odds(pipeline, ROWS), atol=1e-5)
    if method != "sampled":
        expected = shapley_values(lambda rows: log_odds(pipeline, rows), ROWS, reference)
        np.testing.assert_allclose(
            found, expected, atol=1e-5 if isinstance(steps[-1], XGBClassifier) else 1e-10
        )
    if method == "tree_reference":  # The trees' own counts will do too.
        np.testing.assert_allclose(model.explain(ROWS).sum(axis=1), found.sum(axis=1), atol=1e-6)

    model.save(tmp_path / "model.tael")
    reference.to_csv(rows := tmp_path / "rows.csv", index=False)
    done = tael("score", tmp_path / "model.tael", rows, "--explain", "--reference", rows)
    assert method in done.stderr
    assert done.stdout.partition("\n")[0].split(",")[-6:] == [*(f"shap_{x}" for x in NAMES), "bias"]


FOLDER = """\
inputs:
  income: optional number
  job: optional string
  age: number
  debt: optional number
  term: number
models:
  risk: {{file: model.tael{reference}}}
outcomes: [approve, decline]
rules:
  - name: always
    when: age > 0
    then: decline
    reasons_from: risk
otherwise: approve
"""


def reasons_of(model, folder, rows, reference=""):
    model.save(folder / "model.tael")
    TRAINING[:50].to_csv(folder / "reference.csv", index=False)
    (folder / "decision.yaml").write_text(FOLDER.format(reference=reference))
    with Decision(folder) as decision:
        answers = [decision.decide(row) for row in rows.to_dict("records")]
    return [[reason["code"] for reason in answer["reasons"]] for answer in answers]


@pytest.mark.parametrize(
    "last", [LogisticRegression(), XGBClassifier(**FEW)], ids=["linear", "xgb"]
)
def test_reasons_in_a_decision(last, tmp_path):
    model = load(pipeline_of(last))
    reasons = reasons_of(model, tmp_path, ROWS, ", reference: reference.csv")
    worst = model.explain(ROWS, TRAINING[:50])[:, :-1].argmax(axis=1)
    for (_, row), place, codes in zip(ROWS.iterrows(), worst, reasons, strict=True):
        name = NAMES[place]
        is_unknown = row[name] in ("poet", 6) and name in ("job", "term")
        assert codes[0] == name + ("_missing" if pd.isna(row[name]) else "_unknown" * is_unknown)


def test_a_special_code_is_a_reason_of_its_own(tmp_path):
    training = TRAINING.assign(debt=TRAINING.debt.mask((BAD == 1) & (TRAINING.age < 40), -9))
    training.loc[:5, "debt"] = -9
    scaling = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
    card = Scorecard(BinningProcess(NAMES, special_codes=[-9]), LogisticRegression(), **scaling)
    model = load(fit(card, training, BAD, metric_special="empirical"))
    assert reasons_of(model, tmp_path, ROWS[:1].assign(debt=-9))[0][0] == "debt_special"
