"""What passes between the steps of a pipeline, and the choice of the function that describes each.

To take a new kind of step, write a function in the file of its family, and mark it with
`@transforms` or `@predicts`. It reads the fitted object, and does its arithmetic on expressions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from tael._errors import ModelError
from tael._fitted.blocks import Prepare, first_largest
from tael._fitted.expressions import FLOAT32, FLOAT64, Expr, required, sources_of

# A class from anywhere else is the user's own, and may do anything, whatever it derives from.
LIBRARIES = (
    "sklearn",
    "imblearn",
    "category_encoders",
    "xgboost",
    "lightgbm",
    "catboost",
    "optbinning",
    "interpret",
    "statsmodels",
)

_MOST_NAMED_COLUMNS = 12


@dataclass
class Notes:
    """What all the steps of one model share."""

    raw_columns: list[Expr]
    names: list[str] | None  # Of the raw columns.
    category_columns: list[str]  # The option of that name, for LightGBM.
    missing_as_none: set[int]  # The raw columns in which the user's rows have None, and no NaN.
    categorical: set[str]  # The names of those that have pandas' category type there.
    facts: dict[str, str] = field(default_factory=dict)
    # Numbers that are no measurements, by the kind of fact that lists them and the raw column.
    marks: dict[tuple[str, int], set[float]] = field(default_factory=dict)
    # The raw columns of each step that would compute otherwise if they all came as float32.
    taken_for_float64: set[frozenset[int]] = field(default_factory=set)

    def mark(self, kind: str, column: Expr, values: Sequence[float]) -> None:
        if values and column in self.raw_columns:
            self.marks.setdefault((kind, self.raw_columns.index(column)), set()).update(values)


@dataclass(frozen=True)
class Table:
    """The frame or the array that a step would be given."""

    columns: list[Expr]
    dtypes: list[np.dtype[Any] | None]  # None where nothing shows the type of a raw column.
    notes: Notes
    names: list[str] | None = None  # Only a frame has them.
    is_sparse: bool = False

    def select(self, places: Any) -> "Table":
        return replace(
            self,
            columns=[self.columns[place] for place in places],
            dtypes=[self.dtypes[place] for place in places],
            names=self.names and [self.names[place] for place in places],
        )

    def array(self, columns: Sequence[Expr], dtype: Any, is_sparse: bool = False) -> "Table":
        """A step's result."""
        dtypes = [None if dtype is None else np.dtype(dtype)] * len(columns)
        return Table(list(columns), dtypes, self.notes, None, is_sparse)

    def common_type(self) -> np.dtype[Any] | None:
        known = {dtype for dtype in self.dtypes if dtype is not None}
        is_known = all(dtype is not None for dtype in self.dtypes) or FLOAT64 in known
        return np.result_type(*known) if known and is_known else None

    def float_type(self, fitted: Any = None) -> np.dtype[Any]:
        """The type that scikit-learn computes in. `fitted` is the type of what the step learned,
        which shows that of its training data.
        """
        common = self.common_type()
        dtype = fitted if common is None else common
        if dtype is None:
            self.notes.taken_for_float64.add(sources_of(self.columns))
        return FLOAT32 if dtype is not None and dtype == FLOAT32 else FLOAT64

    def missing_reason(self, step: Any) -> str:
        """Why a row fails at a step that takes only finite numbers."""
        places = sorted(sources_of([column for column in self.columns if column.may_be_nan]))
        reason = f"{type(step).__name__} takes no missing or infinite value"
        if not places or not self.notes.names:
            return reason
        names = [repr(self.notes.names[place]) for place in places[:_MOST_NAMED_COLUMNS]]
        more = " and others" if len(places) > len(names) else ""
        return f"{reason}, and no step fills those of {', '.join(names)}{more}"

    def without_missing(self, step: Any) -> Prepare:
        """For a forest that takes no missing value."""
        reason = self.missing_reason(step)
        return lambda column, _: required(column, reason)

    def finite(self, results: Sequence[Expr], step: Any) -> list[Expr]:
        """A step's results, which fail their row where they show that its input was not finite."""
        reason = self.missing_reason(step)
        checked = [result + (result - result) for result in results]
        for result in checked:
            result.may_be_nan = True
        return [required(result, reason) for result in checked]


def side_by_side(like: Table, parts: Sequence[Table], is_sparse: bool) -> Table:
    columns = [column for part in parts for column in part.columns]
    dtypes = [dtype for part in parts for dtype in part.dtypes]
    return Table(columns, dtypes, like.notes, None, is_sparse)


@dataclass(frozen=True)
class Prediction:
    """What an estimator's methods give. The first of the first three that it has is its score."""

    probabilities: list[Expr] | None = None  # predict_proba
    decision: list[Expr] | None = None  # decision_function
    values: list[Expr] | None = None  # predict. A classifier's has 1 for its class, and 0s.
    margin: list[Expr] | None = None  # The score before its link: for two classes, the log-odds.
    classes: list[Any] | None = None
    dtype: np.dtype[Any] = FLOAT64  # In which the library gives them.
    others: dict[str, list[Expr]] = field(default_factory=dict)  # Further outputs, by name.
    follows_scores: bool = True  # predict gives the class with the largest decision or probability.
    is_points: bool = False  # The values are a scorecard's points.

    def votes(self) -> list[Expr]:
        """For each class, whether `predict` gives it."""
        if not self.follows_scores:
            raise Refusal("it counts the votes of a classifier whose predict has a rule of its own")
        scores = self.decision or self.probabilities
        if scores is None:
            assert self.values is not None
            return self.values
        return first_largest(scores) if len(scores) > 1 else [scores[0] <= 0, scores[0] > 0]


def both_classes(probabilities: list[Expr]) -> list[Expr]:
    """predict_proba's columns, where a model of two classes computes only the second's."""
    return probabilities if len(probabilities) > 1 else [1 - probabilities[0], probabilities[0]]


Describer = TypeVar("Describer", bound=Callable[..., Any])
_DESCRIBERS: dict[tuple[str, str, str], Callable[..., Any]] = {}


def _describes(method: str) -> Callable[[str, str], Callable[[Describer], Describer]]:
    def of_classes(library: str, classes: str) -> Callable[[Describer], Describer]:
        def register(function: Describer) -> Describer:
            _DESCRIBERS.update({(method, library, name): function for name in classes.split()})
            return function

        return register

    return of_classes


# Each takes a library, and the names of its classes with spaces between. Its subclasses count too.
transforms = _describes("transform")
inverts = _describes("inverse_transform")
predicts = _describes("predict")


def library_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def find_describer(method: str, step: Any) -> Callable[..., Any] | None:
    if library_of(type(step)) not in LIBRARIES:
        return None
    keys = ((method, library_of(base), base.__name__) for base in type(step).__mro__)
    return next((_DESCRIBERS[key] for key in keys if key in _DESCRIBERS), None)


class Refusal(Exception):
    """Why a step cannot be taken. The steps that hold it add their names on the way out."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.kind = ""
        self.path: list[str] = []

    def as_error(self) -> ModelError:
        article = "an" if self.kind.startswith(tuple("AEIO")) else "a"
        step = f"the step {'__'.join(self.path)!r}, {article}" if self.path else "this"
        return ModelError(f"cannot load {step} {self.kind}: {self.reason}")


@contextmanager
def _within(name: str, step: Any) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.kind = refusal.kind or type(step).__name__
        refusal.path[:0] = [name] if name else []
        raise


def _describe(method: str, step: Any, table: Table, name: str) -> Any:
    with _within(name, step):
        if describer := find_describer(method, step):
            try:
                return describer(step, table)
            except AttributeError as error:
                if error.obj is not step:
                    raise
                raise Refusal(
                    f"it is not fitted, or is from another version of its library: it has no "
                    f"{error.name}"
                ) from error
        if library_of(type(step)) not in LIBRARIES:
            raise Refusal(
                f"it is Python code from {type(step).__module__}, which an engine cannot run. Do "
                "its work before the pipeline, or write it as a feature of a decision"
            )
        raise Refusal(
            f"Tael has no exact form of its {method}. See docs/reference/fitted-models.md for the "
            "steps that it takes"
        )


def transform(step: Any, table: Table, name: str = "") -> Table:
    if step is None or step == "passthrough":
        return table
    result: Table = _describe("transform", step, table, name)
    if result.names is not None:
        return result
    if (names := _frame_names(step, len(result.columns))) is not None:
        return replace(result, names=names)
    return result.array(result.columns, result.common_type(), result.is_sparse)


def inverse_transform(step: Any, table: Table, name: str = "") -> Table:
    result: Table = _describe("inverse_transform", step, table, name)
    return result


def predict(step: Any, table: Table, name: str = "") -> Prediction:
    result: Prediction = _describe("predict", step, table, name)
    return result


def _frame_names(step: Any, width: int) -> list[str] | None:
    """The columns of the frame that `set_output` makes a step give, or None if it gives none."""
    from sklearn.utils._set_output import _get_output_config

    if hasattr(step, "steps") or _get_output_config("transform", step)["dense"] == "default":
        return None
    try:
        return [str(name) for name in step.get_feature_names_out()]
    except (AttributeError, ValueError):  # A step within it does not name its results.
        return [""] * width
