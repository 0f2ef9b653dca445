"""scikit-learn scales float32 columns in float32, which puts some rows on the other side of a
tree's threshold. A pipeline that was loaded with no rows to show its types computes in float64, and
so must not be given float32.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tael._errors import InputError
from tael._native import Graph

# Lists the columns of each such step, counted from 1, with semicolons between the steps.
FLOAT64_FACT = "columns taken for float64"


def float64_groups(graph: Graph) -> list[list[int]]:
    lists = (text.split(";") for name, text, _ in graph.facts() if name == FLOAT64_FACT)
    return [[int(number) - 1 for number in group.split()] for group in next(lists, [])]


def refuse_float32(groups: list[list[int]], dtypes: Sequence[Any], names: Sequence[str]) -> None:
    for group in groups:
        if np.result_type(*(dtypes[place] for place in group)) == np.float32:
            raise InputError(
                f"the column {names[group[0]]!r} goes through a step that would compute in float32 "
                "for these rows, and the model was loaded for float64. If it was fitted on such "
                "rows, load it with check= or example=; if not, convert them with astype(float)"
            )
