"""What `tael score`, `verify`, `build` and `inspect` do, in this process.

Each takes a Model, or whatever `load` takes. Further keywords are the command's flags, with
underscores for hyphens. What a command would remark goes to the logger `tael`.
"""

import html
import json
import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from tael import _native
from tael._errors import GateError, InputError
from tael._frames import Job, is_frame, is_path, library_of
from tael._live import comes_from
from tael._model import Model, Path, load
from tael._native import build_file, inspect_as_json, score_file, verify_file
from tael._progress import Progress

_LOAD_KEYWORDS = (
    "device",
    "threads",
    "table_memory",
    "resident",
    "all_rounds",
    "missing",
    "backend",
)
# A flag that may be repeated is singular, and `load` has it in the plural.
_LOAD_LISTS = {
    "category_column": "category_columns",
    "extra_output": "extra_outputs",
    "op_library": "op_libraries",
}


class Scored(NamedTuple):
    rows: int
    failed_rows: int
    auc: float | None  # These two need `label`, and rows of both classes.
    ks: float | None


class Verified(NamedTuple):
    passed: bool
    report: str

    def __bool__(self) -> bool:
        return self.passed

    def _repr_html_(self) -> str:
        verdict = "The scores agree" if self.passed else "The scores differ"
        return f"<p><strong>{verdict}</strong></p><pre>{html.escape(self.report)}</pre>"


@overload
def score(model: Any, table: Any, output: Path, **flags: Any) -> Scored: ...
@overload
def score(model: Any, table: Any, output: None = None, **flags: Any) -> Any: ...
def score(model: Any, table: Any, output: Path | None = None, **flags: Any) -> Any:
    """Streams a file, a folder or a data frame through the model.

    The scores go to `output`, as CSV or Parquet. Without one they are returned, in a frame of the
    table's own library or of the one that `returns` names.
    """
    library = flags.pop("returns", "") or library_of(table)
    with Job(_native, flags.pop("progress", None)) as job:
        loaded, name = _open(model, flags)
        source = loaded._graph, name, loaded._files, loaded._backend, loaded._threads
        rows = job.table(table, "table")
        target = job.results(library) if output is None else os.fspath(output)
        scored = Scored(*job.run(lambda: score_file(*source, rows, target, flags, _log)))
        return job.frame(like=table) if output is None else scored


def verify(
    model: Any, table: Any, expect: Any, *, progress: Progress = None, **flags: Any
) -> Verified:
    """Compares the scores of a table's rows with those that the training library gave.

    Each is a path or a data frame. `expect` may also be an array or a series, in the rows' order.
    """
    loaded, name = _open(model, flags)
    if not (is_path(expect) or is_frame(expect) or isinstance(expect, Mapping)):
        scores = np.asarray(expect)
        if scores.ndim not in (1, 2):
            raise InputError("expect must be a path, a table, or an array with a row for each row")
        columns = scores.T if scores.ndim == 2 else [scores]
        expect = {f"score_{index}": column for index, column in enumerate(columns)}
    with Job(_native, progress) as job:
        source = loaded._graph, name, loaded._backend, loaded._threads
        paths = job.table(table, "table"), job.table(expect, "expect")
        return Verified(*job.run(lambda: verify_file(*source, *paths, flags, _log)))


def inspect(model: Any, *, batch: int = 1, length: int = 64, **flags: Any) -> dict[str, Any]:
    """What `tael inspect --json` prints."""
    loaded, name = _open(model, flags)
    if flags:
        raise InputError(f"there is no setting {next(iter(flags))!r}")
    if not (1 <= batch <= 1 << 24 and 1 <= length <= 1 << 20):
        raise InputError("batch must be from 1 to 2^24, and length from 1 to 2^20")
    text = inspect_as_json(loaded._graph, name, loaded._backend, batch, length)
    report: dict[str, Any] = json.loads(text)
    return report


def build(
    model: Any,
    output: Path,
    *,
    precision: str = "",
    data: Any = None,
    label: Any = None,
    **flags: Any,
) -> Model:
    """Writes an engine file, and gives it loaded.

    `data` is a path, a data frame, an Arrow table, an array or a dictionary of arrays by input.
    `label` names a table's column or, for data in memory, is an array. If the gate fails, nothing
    is written and GateError says why.
    """
    loaded, name = _open(model, flags)
    rows: list[NDArray[Any]] = []
    labels: list[str] = []
    if data is None or isinstance(data, str | os.PathLike):
        if not isinstance(label, str | os.PathLike | int | None):
            raise InputError("an array of labels needs data that is in memory too")
        flags |= {"data": data, "label": label}
    else:
        rows, labels = _sample(loaded, data, label, flags)
    settings = loaded._settings
    flags |= {"precision": precision, "op_libraries": settings.op_libraries}
    notes: list[str] = []
    try:
        target = loaded._backend, loaded._threads, os.fspath(output)
        source = loaded._graph, name, loaded._files
        blame = build_file(*source, *target, rows, labels, flags, notes.append)
    finally:
        for note in notes:
            _log(note)
    if blame:
        raise GateError("\n".join([*notes, f"no engine was written: {blame}"]))
    return load(output, device=settings.device, op_libraries=settings.op_libraries)


def _log(note: str) -> None:
    logging.getLogger("tael").warning("%s", note)


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _open(model: Any, flags: dict[str, Any]) -> tuple[Model, str]:
    """The model, and what messages call it. Takes the keywords for loading out of `flags`."""
    options = {key: flags.pop(key) for key in _LOAD_KEYWORDS if key in flags}
    for singular, plural in _LOAD_LISTS.items():
        if given := _listed(flags.pop(singular, None)) + _listed(flags.pop(plural, None)):
            options[plural] = given
    if not isinstance(model, Model):
        is_path = isinstance(model, str | os.PathLike)
        return load(model, **options), os.fspath(model) if is_path else "the model"
    if options:
        files, known = model._files, {"op_libraries": model._settings.op_libraries}
        model = load(model._graph.to_bytes(), **known | options)
        model._files = files
    return model, "the model"


def _sample(
    model: Model, data: Any, label: Any, flags: dict[str, Any]
) -> tuple[list[NDArray[Any]], list[str]]:
    """Rows in memory as the model's inputs, and their labels as a table would hold them."""
    if comes_from(data, "polars", "DataFrame"):
        data = data.to_dict()
    elif hasattr(data, "to_pandas"):
        data = data.to_pandas()
    aside = _listed(flags.pop("id", None)) + _listed(flags.pop("ignore", None))
    if comes_from(data, "pandas", "DataFrame") or isinstance(data, Mapping):
        named = [label] if isinstance(label, str) else []
        if absent := [name for name in aside + named if name not in data]:
            raise InputError(f"data has no column {absent[0]!r}")
        label = data[label] if named else label
        if isinstance(data, Mapping):
            data = {name: column for name, column in data.items() if name not in aside + named}
        else:
            data = data.drop(columns=aside + named)
    elif isinstance(label, str | os.PathLike):
        raise InputError("beside an array of data, label must be an array")
    values = [] if label is None else np.ravel(np.asarray(label, dtype=object)).tolist()
    return model._echo.run(data, keep_going=False), [str(value) for value in values]
