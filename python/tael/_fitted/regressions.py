"""statsmodels' results: logit, probit, Poisson, least squares and generalised linear models."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tael._fitted.blocks import linear
from tael._fitted.expressions import FLOAT64, Expr
from tael._fitted.formulas import design_columns, formula_variables
from tael._fitted.linear_models import exponential, sigmoid
from tael._fitted.scaling import normal_probability
from tael._fitted.steps import Prediction, Refusal, Table, predicts

# The link of each kind of model but GLM, which says its own.
_LINKS = {"Logit": "logit", "Probit": "probit", "Poisson": "log"}
_LINKS |= dict.fromkeys(["OLS", "WLS", "GLS", "QuantReg", "RLM"], "identity")

_INVERSE_LINKS: dict[str, Callable[[Any], Expr]] = {
    "identity": lambda x: x,
    "logit": sigmoid,
    "probit": normal_probability,
    "log": exponential,
    "cloglog": lambda x: -np.expm1(-exponential(x)),
    "loglog": lambda x: exponential(-exponential(-x)),
    "inversepower": lambda x: 1 / x,
    "inversesquared": lambda x: 1 / np.sqrt(x),
    "sqrt": lambda x: x * x,
}


def _design(results: Any) -> Any:
    """What a formula made of the columns, or None for a model that had no formula."""
    data = results.model.data
    return getattr(data, "model_spec", None) or getattr(data, "design_info", None)


def constant_place(results: Any) -> int | None:
    """The column that add_constant made. The engine supplies it, since no table has it."""
    names = list(results.model.exog_names)
    return names.index("const") if _design(results) is None and "const" in names else None


def regression_inputs(results: Any) -> tuple[list[str] | None, int]:
    """The names of the raw columns, if they have any, and their number."""
    if design := _design(results):
        names = formula_variables(design)
        return names, len(names)
    names = [str(name) for name in results.model.exog_names if name != "const"]
    is_unnamed = names == [f"x{place + 1}" for place in range(len(names))]
    return None if is_unnamed and not hasattr(results.params, "index") else names, len(names)


@predicts("statsmodels", "ResultsWrapper")
def _results(results: Any, table: Table) -> Prediction:
    model = results.model
    kind = type(model).__name__
    link = type(model.family.link).__name__ if kind == "GLM" else _LINKS.get(kind, "")
    inverse = _INVERSE_LINKS.get(link.lower().replace("_", ""))
    if inverse is None:
        raise Refusal(f"Tael does not take the {f'link {link}' if link else f'model {kind}'}")
    if any(getattr(model, name, None) is not None for name in ("offset", "exposure")):
        table.notes.facts["offset"] = "none, and an exposure of 1, as predict has for new rows"
    weights, bias = np.asarray(results.params, FLOAT64), 0.0
    if design := _design(results):
        table = table.array(design_columns(design, table), FLOAT64)
    elif (place := constant_place(results)) is not None:
        weights, bias = np.delete(weights, place), weights[place]
    margins = table.finite(linear(table.columns, weights, bias), model)
    # The margin of a probability is taken for its log-odds.
    is_other_probability = link.lower() in ("probit", "cloglog", "loglog")
    others = {"linear_predictor": margins} if is_other_probability else {}
    return Prediction(
        values=[inverse(margins[0])], margin=None if others else margins, others=others
    )
