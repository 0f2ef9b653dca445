"""Public PMML files score as in pypmml: the standard's examples, and exports of SAS, R and KNIME.

They are not part of the project. TAEL_PMML4S names a checkout of github.com/autodeployai/pmml4s.
"""

import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pmml_checks import by_pypmml, by_tael

pytestmark = pytest.mark.long

ROWS = 200
# The files of the kinds that the manual claims, by folder, less those that use what it refuses.
FILES = {
    "general": "dmg_general_generalLinear dmg_general_generalizedLinear dmg_general_regression "
    "dmg_general_multinomial_logistic dmg_general_ordinal_multinomial",
    "mining": "dmg_majority_vote_mining dmg_model_chain_mining dmg_select_first_mining "
    "dmg_weighted_average_mining",
    "neural": "dmg_neural_normal",
    "regression": "dmg_regression_interaction dmg_regression_linear dmg_regression_logistic "
    "dmg_regression_multi_classes dmg_regression_polynomial",
    "scorecard": "dmg_scorecard_example",
    "tree": "dmg_tree_missing_aggregateNodes dmg_tree_missing_defaultChild sas_3.1_iris_tree "
    "dmg_tree_missing_lastPrediction single_audit_dectree single_iris_dectree",
}


def made_up_column(field, root, random):
    """Its listed values, or else values about those that the model names."""
    valid = [each for each in field.iterfind("{*}Value") if each.get("property") in (None, "valid")]
    tests = [
        each
        for each in root.iter()
        if field.get("name") in map(each.get, ("field", "name", "predictorName"))
    ]
    values = [each.get("value") for each in valid or tests if each.get("value")]
    if field.get("dataType") == "string":
        return random.choice(values or ["any"], ROWS)
    if field.get("dataType") == "boolean":
        return random.random(ROWS) < 0.5
    if valid:
        return random.choice(np.array(values, float), ROWS)
    margins = [
        each.get(end)
        for each in field.iterfind("{*}Interval")
        for end in ("leftMargin", "rightMargin")
    ]
    ends = [float(margin) for margin in margins if margin]
    if len(ends) < 2:
        ends = [float(value) + step for value in values for step in (-1, 1)] or [0, 5]
    column = random.uniform(min(ends), max(ends), ROWS)
    return column.round() if field.get("dataType") == "integer" else column


@pytest.mark.parametrize(
    "name", [f"{folder}/{name}" for folder, names in FILES.items() for name in names.split()]
)
def test_each_score_is_an_output_of_pypmml(tael, name):
    if "TAEL_PMML4S" not in os.environ:
        pytest.skip("TAEL_PMML4S must name a checkout of github.com/autodeployai/pmml4s")
    path = Path(os.environ["TAEL_PMML4S"], "src/test/resources/models", f"{name}.xml")
    root, random = ElementTree.parse(path).getroot(), np.random.default_rng(0)
    inputs = {
        field.get("name")
        for field in root.iterfind("*/{*}MiningSchema/{*}MiningField")
        if field.get("usageType", "active") == "active"
    }
    fields = (each for each in root.iterfind(".//{*}DataField") if each.get("name") in inputs)
    frame = pd.DataFrame({each.get("name"): made_up_column(each, root, random) for each in fields})
    outputs = by_pypmml(path, frame).apply(pd.to_numeric, errors="coerce").to_numpy(float).T
    scores = by_tael(tael, path, frame)
    assert scores.dropna().nunique().max() > 1
    for score in scores.to_numpy().T:
        assert any(np.allclose(score, each, 1e-9, 1e-9, equal_nan=True) for each in outputs)
