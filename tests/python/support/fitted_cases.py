"""Made-up loan applications, and scikit-learn pipelines for them that are drawn at random."""

import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neural_network, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier, XGBRegressor

import tael

NUMBERS = ["income", "age", "debt", "change"]
TEXTS = ["job", "region"]


def applications(rows, seed, unseen=False):
    """With gaps in most columns, many ties, rare categories and, if asked, new ones."""
    random = np.random.default_rng(seed)
    jobs = ["clerk", "nurse", "chef", "Ärztin", "pilot", "judge"]
    frame = pd.DataFrame(
        {
            "income": np.round(random.lognormal(10, 0.8, rows), 2),
            "job": random.choice(jobs, rows, p=[0.4, 0.3, 0.15, 0.1, 0.03, 0.02]).astype(object),
            "age": random.integers(18, 80, rows),
            "debt": np.round(random.exponential(2, rows) * (random.random(rows) < 0.7), 1),
            "region": random.choice(["north", "south", "east", "west"], rows).astype(object),
            "change": random.normal(size=rows),
            "term": random.choice([12, 24, 36, 60], rows),
            "owner": random.random(rows) < 0.4,
        }
    )
    for name in ("income", "debt", "job"):
        frame.loc[random.random(rows) < 0.1, name] = np.nan
    if unseen:
        for name, value in [("job", "poet"), ("region", "abroad"), ("region", np.nan), ("term", 6)]:
            frame.loc[random.random(rows) < 0.05, name] = value
        frame.loc[random.random(rows) < 0.05, "income"] *= 100
    return frame


def risks(frame, seed=0):
    noise = np.random.default_rng(seed).normal(size=len(frame))
    return (
        (10 - np.log(frame.income.fillna(9000)))
        + 0.3 * frame.debt.fillna(3)
        + (frame.job == "chef")
        - 0.5 * frame.owner
        + (frame.age < 30) * frame.change
        + frame.term / 60
        + noise
    ).to_numpy(float)


def targets(frame, task):
    risk = risks(frame)
    if task == "regression":
        return risk
    return np.digitize(risk, np.quantile(risk, [0.6] if task == "binary" else [0.4, 0.75]))


def fit(model, *data, **more):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(*data, **more)


def original_scores(model, rows):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for method in ("predict_proba", "decision_function", "predict", "transform"):
            if hasattr(model, method):
                scores = getattr(model, method)(rows)
                break
    classes = getattr(model, "classes_", [])
    if method == "predict" and len(classes):
        scores = (scores[:, None] == model.classes_).astype(float)
    scores = scores.toarray() if hasattr(scores, "nnz") else np.asarray(scores, float)
    is_pair = len(classes) == 2 and scores.shape[1:] == (2,)
    return scores[:, 1] if is_pair else scores


def assert_equal_scores(model, rows, loaded=None, **options):
    loaded = loaded or tael.load(model, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = loaded.predict(rows)
    expected = original_scores(model, rows).reshape(found.shape)
    differences = np.abs(found - expected) / np.maximum(np.abs(expected), 1)
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    assert np.nanmax(differences) <= 1e-6
    return loaded


def rows_at_thresholds(score, frame, names, steps=64):
    """Pairs of rows that differ by one float64 in one column, and yet have a jump between their
    scores. Each is found by halving, with the original alone.
    """
    low = frame.dropna(subset=names).astype(dict.fromkeys(names, float)).reset_index(drop=True)
    high = low.copy()
    for place, name in enumerate(names):
        mine = low.index % len(names) == place
        high.loc[mine, name] = np.roll(low[name], 1)[mine]
    scores = lambda rows: score(rows).reshape(len(rows), -1)  # noqa: E731
    at_low, at_high = scores(low), scores(high)
    for _ in range(steps):
        middle = low.copy()
        middle[names] = (low[names] + high[names]) / 2
        at_middle = scores(middle)
        is_above = np.abs(at_middle - at_high).sum(1) > np.abs(at_middle - at_low).sum(1)
        low.loc[is_above, names], at_low[is_above] = middle[names][is_above], at_middle[is_above]
        high.loc[~is_above, names] = middle[names][~is_above]
        at_high[~is_above] = at_middle[~is_above]
    return pd.concat([low, high], ignore_index=True)


class RandomPipelines:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def flag(self):
        return self.pick(True, False)

    def number_step(self):
        pick, flag = self.pick, self.flag
        return pick(
            preprocessing.StandardScaler(with_mean=flag(), with_std=flag()),
            preprocessing.MinMaxScaler(pick((0, 1), (-2, 3)), clip=flag()),
            preprocessing.MaxAbsScaler(),
            preprocessing.RobustScaler(with_centering=flag()),
            preprocessing.PowerTransformer(standardize=flag()),
            preprocessing.QuantileTransformer(
                n_quantiles=pick(10, 200), output_distribution=pick("uniform", "normal")
            ),
        )

    def number_steps(self, keeps_gaps, dense):
        pick, flag = self.pick, self.flag
        steps = [self.number_step() for _ in range(pick(0, 1, 1, 2))]
        if not keeps_gaps or flag():
            imputer = SimpleImputer(
                strategy=pick("mean", "median", "most_frequent", "constant"), add_indicator=flag()
            )
            steps.insert(self.random.integers(len(steps) + 1), imputer)
            if pick(True, False, False):
                encode = pick("ordinal", "onehot-dense", "onehot-dense" if dense else "onehot")
                strategy = pick("uniform", "quantile")
                steps.append(preprocessing.KBinsDiscretizer(6, encode=encode, strategy=strategy))
        return make_pipeline(*steps) if steps else "passthrough"

    def category_steps(self, keeps_gaps, dense, fill):
        pick, flag = self.pick, self.flag
        rare = pick({}, {}, {"min_frequency": 0.05}, {"max_categories": 3})
        encoder = pick(
            preprocessing.OneHotEncoder(
                handle_unknown=pick("ignore", "infrequent_if_exist"),
                drop=pick(None, "first", "if_binary"),
                sparse_output=not dense and flag(),
                **rare,
            ),
            preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value",
                unknown_value=np.nan if keeps_gaps and flag() else -1,
                encoded_missing_value=np.nan if keeps_gaps and flag() else -2,
                **rare,
            ),
            preprocessing.TargetEncoder(random_state=0, cv=2),
        )
        imputer = pick(
            None,
            SimpleImputer(strategy="most_frequent"),
            SimpleImputer(strategy="constant", fill_value=fill),
        )
        return make_pipeline(imputer, encoder) if imputer else encoder

    def preparation(self, keeps_gaps, dense):
        amounts = self.number_steps(keeps_gaps, dense)
        if self.flag():
            amounts = make_pipeline(preprocessing.FunctionTransformer(np.log1p), amounts)
        if self.pick(True, False, False):
            amounts = FeatureUnion([("values", amounts), ("gaps", MissingIndicator())])
        return ColumnTransformer(
            [
                ("amounts", amounts, ["income", "debt"]),
                ("others", self.number_steps(keeps_gaps, dense), ["change", "age"]),
                ("texts", self.category_steps(keeps_gaps, dense, "none given"), TEXTS),
                ("codes", self.category_steps(keeps_gaps, dense, 0), ["term"]),
            ],
            remainder=self.pick("drop", "passthrough"),
            sparse_threshold=0 if dense else self.pick(0.3, 1),
        )

    def pipeline(self, last, task):
        make, keeps_gaps, dense = LAST_STEPS[last]
        keeps_gaps = keeps_gaps and self.flag()
        dense = dense or (keeps_gaps and last in ("forest", "extra trees", "isolation"))
        steps = [("prepare", self.preparation(keeps_gaps, dense))]
        if last in ("linear", "perceptron", "voting", "stacking", "sigmoid", "isotonic"):
            steps.append(("scale", preprocessing.MaxAbsScaler()))
        return Pipeline([*steps, ("model", make(self, task == "regression"))])


def _either(classifier, regressor, **settings):
    return lambda draw, regresses: (regressor if regresses else classifier)(**settings)


_FEW = {"n_estimators": 8, "max_depth": 5, "random_state": 0}
_xgboost = _either(XGBClassifier, XGBRegressor, n_jobs=1, **_FEW)
_lightgbm = _either(LGBMClassifier, LGBMRegressor, n_jobs=1, verbose=-1, **_FEW)
_forest = _either(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, **_FEW)


def _linear(draw, regresses):
    if regresses:
        return draw.pick(
            linear_model.Ridge(), linear_model.Lasso(0.01), linear_model.SGDRegressor()
        )
    losses = draw.pick("log_loss", "modified_huber", "hinge")
    return draw.pick(
        linear_model.LogisticRegression(max_iter=30),
        linear_model.SGDClassifier(loss=losses, alpha=0.01, random_state=0),
        linear_model.RidgeClassifier(),
    )


def _perceptron(draw, regresses):
    kind = neural_network.MLPRegressor if regresses else neural_network.MLPClassifier
    activation = draw.pick("relu", "tanh", "logistic")
    return kind(hidden_layer_sizes=(17, 5), activation=activation, max_iter=10, random_state=0)


def _members(draw, regresses):
    linear = linear_model.Ridge() if regresses else linear_model.LogisticRegression(max_iter=30)
    booster = draw.pick(_xgboost, _lightgbm)(draw, regresses)
    return [("linear", linear), ("forest", _forest(draw, regresses)), ("booster", booster)]


def _voting(draw, regresses):
    weights = draw.pick(None, [1, 2, 2])
    if regresses:
        return ensemble.VotingRegressor(_members(draw, True), weights=weights)
    voting = draw.pick("soft", "hard")
    return ensemble.VotingClassifier(_members(draw, False), voting=voting, weights=weights)


def _stacking(draw, regresses):
    kind = ensemble.StackingRegressor if regresses else ensemble.StackingClassifier
    return kind(_members(draw, regresses), cv=2, passthrough=draw.flag())


def _calibration(method):
    def make(draw, regresses):
        inner = draw.pick(LinearSVC(), _forest(draw, False), _xgboost(draw, False))
        return CalibratedClassifierCV(inner, method=method, cv=2, ensemble=draw.flag())

    return make


# How to make each, whether it takes missing values, and whether it takes only dense columns.
LAST_STEPS = {
    "xgboost": (_xgboost, True, False),
    "lightgbm": (_lightgbm, True, False),
    "catboost": (
        _either(
            CatBoostClassifier,
            CatBoostRegressor,
            verbose=0,
            thread_count=1,
            allow_writing_files=False,
            **_FEW,
        ),
        True,
        False,
    ),
    "histogram": (
        _either(
            ensemble.HistGradientBoostingClassifier,
            ensemble.HistGradientBoostingRegressor,
            max_iter=8,
            max_bins=30,
        ),
        True,
        True,
    ),
    "boosting": (
        _either(ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor, **_FEW),
        False,
        False,
    ),
    "forest": (_forest, True, False),
    "extra trees": (
        _either(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor, **_FEW),
        True,
        False,
    ),
    "isolation": (
        lambda draw, _: ensemble.IsolationForest(
            n_estimators=8, max_features=draw.pick(1.0, 0.6), random_state=0
        ),
        True,
        False,
    ),
    "linear": (_linear, False, False),
    "perceptron": (_perceptron, False, False),
    "voting": (_voting, False, False),
    "stacking": (_stacking, False, True),
    "sigmoid": (_calibration("sigmoid"), False, False),
    "isotonic": (_calibration("isotonic"), False, False),
}


def random_pipeline(last, seed, dtypes=None):
    """Fitted, with rows to try it on: some of its own, and new ones."""
    draw = RandomPipelines([seed, list(LAST_STEPS).index(last)])
    tasks = ["binary", "classes", "regression"]
    task = tasks[seed % (2 if last in ("sigmoid", "isotonic") else 3)]
    training = applications(400, seed).astype(dtypes or {})
    pipeline = fit(draw.pipeline(last, task), training, targets(training, task))
    return pipeline, pd.concat(
        [training, applications(300, seed + 1000, unseen=True).astype(dtypes or {})]
    )
