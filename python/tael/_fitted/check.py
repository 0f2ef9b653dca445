"""The proof, on the user's own rows, that a loaded model scores as the original does."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tael._errors import InputError, ModelError
from tael._fitted.composition import active_steps, unwrapped
from tael._fitted.expressions import FLOAT64, Array
from tael._fitted.networks import network_outputs, tensors_of
from tael._fitted.regressions import constant_place
from tael._live import comes_from

if TYPE_CHECKING:
    from tael._model import Model

TOLERANCE = 1e-6  # Of a score, or as a share of one that is larger than 1.


def _last_step(model: Any, rows: Any) -> tuple[Any, Any]:
    """The estimator at the end of any searches and pipelines, and the rows as they reach it."""
    while True:
        if unwrapped(model) is not None:
            model = unwrapped(model)
        elif hasattr(model, "steps"):
            *steps, (_, model) = active_steps(model)
            for _, step in steps:
                rows = step.transform(rows)
        else:
            return model, rows


def _regression_scores(results: Any, rows: Any, columns: list[str]) -> tuple[Any, Any]:
    """The rows may or may not have the column that add_constant made."""
    place = constant_place(results)
    if getattr(results.model, "formula", None) is not None:
        return rows, results.predict(rows)
    if hasattr(rows, "columns") and hasattr(results.params, "index"):
        matrix = np.asarray(rows[columns], FLOAT64)
    else:
        rows = matrix = np.asarray(rows, FLOAT64)
        if place is not None and matrix.shape[1] > len(columns):
            rows = matrix = np.delete(matrix, place, axis=1)
    return rows, results.predict(matrix if place is None else np.insert(matrix, place, 1, axis=1))


def _original_scores(original: Any, loaded: "Model", rows: Any) -> tuple[Any, dict[str, Any]]:
    """The rows as the loaded model takes them, and what it should give, by output."""
    names = [output.name for output in loaded.outputs]
    if comes_from(original, "torch"):
        tensors = tensors_of(original, rows)
        expected = dict(zip(names, network_outputs(original, tensors), strict=False))
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}, expected
    if comes_from(original, "statsmodels"):
        rows, scores = _regression_scores(original, rows, loaded.columns)
        return rows, {"score": scores}
    if comes_from(original, "xgboost", "Booster"):
        return rows, {"score": original.inplace_predict(rows)}
    method = loaded.facts.get("score", "").partition(",")[0]
    if method == "points":
        scorecard, prepared = _last_step(original, rows)
        return rows, {"score": scorecard.score(prepared)}
    if method == "class":
        scores = np.asarray(original.predict(rows))[:, None] == original.classes_
    else:
        # A bare XGBoost model with this objective scores a row with its class.
        gives_class = (
            loaded.facts.get("objective") == "multi:softmax" and "probabilities" not in names
        )
        has_probabilities = hasattr(original, "predict_proba") and not gives_class
        default = "predict_proba" if has_probabilities else "predict"
        scores = getattr(original, method or default)(rows)
    is_by_class = method != "transform" and len(getattr(original, "classes_", [])) == 2
    scores = scores.toarray() if hasattr(scores, "nnz") else np.asarray(scores)
    return rows, {"score": scores[:, 1] if is_by_class and scores.shape[1:] == (2,) else scores}


def _differences(found: Array, expected: Any) -> Array:
    """For each row, the largest among its scores. Two NaNs are equal."""
    found = found.reshape(len(found), -1).astype(FLOAT64)
    expected = np.asarray(expected, FLOAT64).reshape(len(found), -1)
    if found.shape != expected.shape:
        raise ModelError(
            f"check: a row has {found.shape[1]} scores, and the original gives {expected.shape[1]}"
        )
    with np.errstate(invalid="ignore"):
        differences = np.abs(found - expected) / np.maximum(np.abs(expected), 1)
    differences[(found == expected) | (np.isnan(found) & np.isnan(expected))] = 0
    largest: Array = np.nan_to_num(differences, nan=np.inf, posinf=np.inf).max(axis=1)
    return largest


def prove_equal(original: Any, loaded: "Model", rows: Any) -> str:
    """Raises ModelError unless every row's scores agree. Returns the finding, as a fact."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of unknown categories, which are there to be tried.
        try:
            rows, expected = _original_scores(original, loaded, rows)
        except (ValueError, TypeError, KeyError, RuntimeError) as error:
            raise InputError(f"check: the original cannot score these rows: {error}") from error
        found = loaded.run(rows, list(expected), keep_going=True)
    worst = 0.0
    for name, scores in expected.items():
        if len(found[name]) == 0:
            raise InputError("check: there are no rows")
        differences = _differences(found[name], scores)
        row, worst = int(differences.argmax()), max(worst, differences.max())
        if worst <= TOLERANCE:
            continue
        if np.isnan(found[name][row]).any():
            loaded.run(rows, [name])  # Raises with the reason, if that row failed.
        raise ModelError(
            f"check: {(differences > TOLERANCE).sum()} of {len(differences)} rows differ from the "
            f"original by more than {TOLERANCE:g}. The worst is row {row}, which gets "
            f"{np.squeeze(found[name][row])} in place of {np.squeeze(np.asarray(scores)[row])}"
        )
    return f"equal to the original on {len(differences)} rows, to {worst:.1e}"
