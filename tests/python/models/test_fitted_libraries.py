"""optbinning, statsmodels, InterpretML and PyTorch, loaded from the fitted object."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from fitted_cases import (
    NUMBERS,
    applications,
    assert_equal_scores,
    fit,
    original_scores,
    rows_at_thresholds,
    targets,
)
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import tael

pytestmark = pytest.mark.filterwarnings("ignore")


def with_special_codes(frame):
    frame.loc[::9, "change"] = -9
    frame.loc[::13, "change"] = -8
    return frame


TRAINING = with_special_codes(applications(800, 3))
BAD = targets(TRAINING, "binary")
ROWS = pd.concat(
    [TRAINING, with_special_codes(applications(300, 4, unseen=True))], ignore_index=True
)


def binning(**settings):
    names = list(TRAINING.columns[::-1])
    return BinningProcess(names, max_n_prebins=8, categorical_variables=["term"], **settings)


def beside_the_cuts(process):
    """Rows with a value on each cut point, and on each side of it."""
    parts = []
    for name in NUMBERS:
        for cut in process.get_binned_variable(name).splits:
            values = [np.nextafter(cut, -np.inf), cut, np.nextafter(cut, np.inf)]
            parts.append(TRAINING[:3].assign(**{name: values}))
    return pd.concat([ROWS, *parts], ignore_index=True)


@pytest.mark.parametrize(
    ("settings", "codes", "metric"),
    [
        ({}, None, 0),
        (
            {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}},
            [-9, -8],
            0,
        ),
        (
            {
                "scaling_method": "pdo_odds",
                "scaling_method_params": {"pdo": 20, "odds": 30, "scorecard_points": 600},
                "intercept_based": True,
                "rounding": True,
            },
            {"no file": -9, "refused": [-8]},
            "empirical",
        ),
    ],
)
def test_scorecard(settings, codes, metric):
    card = Scorecard(binning(special_codes=codes), LogisticRegression(), **settings)
    fit(card, TRAINING, BAD, metric_special=metric, metric_missing=metric)
    rows = beside_the_cuts(card.binning_process_)
    model = tael.load(card, check=rows)
    np.testing.assert_allclose(model.predict(rows), card.score(rows), atol=1e-9)
    probabilities = model.predict(rows, select="probability")
    np.testing.assert_allclose(probabilities, card.predict_proba(rows)[:, 1], atol=1e-12)
    rises = np.corrcoef(card.score(TRAINING), BAD)[0, 1] > 0
    assert model.facts["direction"].startswith("higher is worse" if rises else "higher is better")
    # Its bins know how many rows they held, so its reasons need no reference group.
    np.testing.assert_allclose(model.explain(TRAINING)[:, :-1].mean(axis=0), 0, atol=1e-9)


def test_scorecard_of_a_continuous_target():
    card = fit(Scorecard(binning(), LinearRegression()), TRAINING, targets(TRAINING, "regression"))
    np.testing.assert_allclose(tael.load(card).predict(ROWS), card.score(ROWS), atol=1e-9)


def test_binning_process_alone_and_in_a_pipeline():
    process = binning(
        selection_criteria={"iv": {"strategy": "highest", "top": 6}},
        binning_fit_params={"job": {"cat_cutoff": 0.05}},
        binning_transform_params={
            "income": {"metric": "event_rate", "metric_missing": "empirical"}
        },
    )
    pipeline = fit(make_pipeline(process, LogisticRegression()), TRAINING, BAD)
    assert len(assert_equal_scores(pipeline, beside_the_cuts(process)).columns) == 6
    assert_equal_scores(process, beside_the_cuts(process))


COMPLETE = TRAINING.assign(bad=BAD, count=BAD + TRAINING.age // 30).dropna()


@pytest.mark.parametrize(
    "make",
    [
        sm.Logit,
        sm.Probit,
        sm.Poisson,
        sm.OLS,
        partial(sm.GLM, family=sm.families.Binomial()),
        partial(sm.GLM, family=sm.families.Binomial(sm.families.links.CLogLog())),
        partial(sm.GLM, family=sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_statsmodels_supplies_the_constant(make):
    rows = COMPLETE[["age", "debt", "change"]]
    for given in rows, rows.to_numpy():
        results = make(COMPLETE.bad.to_numpy(), sm.add_constant(given)).fit()
        expected = results.predict(sm.add_constant(given))
        np.testing.assert_allclose(
            tael.load(results, check=given).predict(given), expected, atol=1e-12
        )
    assert "check" in tael.load(results, check=sm.add_constant(given)).facts


@pytest.mark.parametrize(
    "formula",
    [
        "bad ~ np.log(income) + job + C(term) + owner + I(debt / age) + I(age ** 2)",
        "bad ~ 0 + region * change + C(term, Treatment(36)):C(owner) + I(age > 30) + Q('debt')",
    ],
)
def test_statsmodels_formulas(formula):
    results = smf.glm(formula, COMPLETE, family=sm.families.Binomial()).fit()
    model = tael.load(results, check=COMPLETE)
    np.testing.assert_allclose(model.predict(COMPLETE), results.predict(COMPLETE), atol=1e-12)
    with pytest.raises(tael.InputError, match="'term'"):
        model.predict(COMPLETE.assign(term=6))


def test_statsmodels_refusals():
    with pytest.raises(tael.ModelError, match=r"its formula has center\(age\)"):
        tael.load(smf.logit("bad ~ center(age)", COMPLETE).fit(disp=0))
    with pytest.raises(tael.ModelError, match="the model MNLogit"):
        tael.load(sm.MNLogit(COMPLETE["count"], COMPLETE[["age"]]).fit(disp=0))


@pytest.mark.parametrize("task", ["binary", "classes", "regression"])
def test_explainable_boosting(task):
    kind = ExplainableBoostingRegressor if task == "regression" else ExplainableBoostingClassifier
    types = ["nominal" if name == "term" else None for name in TRAINING]
    pairs = [] if task == "classes" else [(0, 2), (1, 5), (1, 4)]
    machine = kind(
        feature_types=types,
        interactions=pairs,
        outer_bags=1,
        max_rounds=20,
        smoothing_rounds=5,
        interaction_smoothing_rounds=5,
        n_jobs=1,
    )
    fit(machine, TRAINING, targets(TRAINING, task))
    edges = rows_at_thresholds(partial(original_scores, machine), ROWS[-100:], NUMBERS)
    model = assert_equal_scores(machine, pd.concat([ROWS, edges]), check=ROWS)
    if task == "classes":  # With no pairs, a column's attribution is its term.
        found = model.explain(ROWS)[:, :, :-1].transpose(0, 2, 1)
        np.testing.assert_allclose(found, machine.eval_terms(ROWS), atol=1e-9)


@pytest.mark.long
def test_torch_modules():
    import torch

    torch.manual_seed(0)
    layers = [
        torch.nn.Linear(4, 8),
        torch.nn.BatchNorm1d(8),
        torch.nn.Dropout(),
        torch.nn.Linear(8, 1),
    ]
    network = torch.nn.Sequential(*layers, torch.nn.Sigmoid())
    rows = COMPLETE[NUMBERS] / COMPLETE[NUMBERS].max()
    model = tael.load(network, example=rows[:1], check=rows)
    assert network.training
    expected = network.eval()(torch.tensor(rows.to_numpy(np.float32))).detach().numpy()[:, 0]
    np.testing.assert_allclose(model.predict(rows[NUMBERS[::-1]]), expected, atol=1e-6)
    with pytest.raises(tael.InputError, match="example="):
        tael.load(network)

    class Shops(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.shops = torch.nn.Embedding(10, 3)

        def forward(self, amounts, shop):
            return (self.shops(shop) * amounts).sum(1)

    given = torch.randn(20, 3), torch.arange(20) % 10
    assert [name for name, *_ in tael.load(Shops(), check=given).inputs] == ["amounts", "shop"]

    class Branching(torch.nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(tael.ModelError, match="PyTorch cannot export this Branching"):
        tael.load(Branching(), example=given[0])
