"""The jobs behind `tael backfill`, `tael compare` and `tael report`, in this process."""

import json
import logging
import os
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from tael._errors import InputError
from tael._live import comes_from
from tael._model import Path


def backfill(
    folder: Path, history: Any, *, events: Mapping[str, Any] | None = None, **flags: Any
) -> Any:
    """Each past request's features as of its own time, as a pandas data frame.

    `history` and each of `events` is a path, a data frame or an Arrow table. Further keywords are
    the flags of `tael backfill`: `state` loads the events into a state folder too.
    """
    import pandas

    from tael import _decisions

    with tempfile.TemporaryDirectory() as scratch:
        files = [
            (name, _table_file(table, scratch, f"events-{index}"))
            for index, (name, table) in enumerate((events or {}).items())
        ]
        requests = _table_file(history, scratch, "history")
        columns, notes = _decisions.backfill(os.fspath(folder), requests, files, flags)
    for note in notes:
        logging.getLogger("tael").warning("%s", note)
    features = pandas.DataFrame(dict(enumerate(_column(values) for _, values in columns)))
    features.columns = pandas.Index([name for name, _ in columns])
    if comes_from(history, "pandas") and len(features) == len(history):
        features.index = history.index
    return features


def compare(
    old: Path, new: Path, requests: Any = None, *, labels: Any = None, **flags: Any
) -> dict[str, Any]:
    """What two versions make of the same requests, as `tael compare --json` gives it.

    `requests` and `labels` are paths, data frames or Arrow tables. Without `requests`, `state`
    names the log that has them. Further keywords are the command's flags.
    """
    from tael import _decisions

    with tempfile.TemporaryDirectory() as scratch:
        flags["labels"] = _table_file(labels, scratch, "labels")
        versions = os.fspath(old), os.fspath(new)
        text = _decisions.compare(*versions, _table_file(requests, scratch, "requests"), flags)
    comparison: dict[str, Any] = json.loads(text)
    return comparison


def report(
    state: Path | list[Path], *, baseline: Any = None, labels: Any = None, **flags: Any
) -> dict[str, Any]:
    """A decision's rates, stability and power, from its log, as `tael report` gives them.

    `baseline` and `labels` are paths, data frames or Arrow tables. Further keywords are the
    command's flags.
    """
    from tael import _decisions

    with tempfile.TemporaryDirectory() as scratch:
        flags["baseline"] = _table_file(baseline, scratch, "baseline")
        flags["labels"] = _table_file(labels, scratch, "labels")
        found: dict[str, Any] = json.loads(_decisions.report(flags | {"state": state}))
    return found


def _column(values: bytes | list[Any]) -> Any:
    """A column whose numbers are all whole, as counts are, has integers."""
    if not isinstance(values, bytes):
        return values
    numbers = np.frombuffer(values, np.float64).copy()
    is_whole = np.all((np.abs(numbers) < 2**53) & (numbers == np.trunc(numbers)))
    return numbers.astype(np.int64) if is_whole else numbers


def _table_file(table: Any, folder: str, name: str) -> str:
    if table is None or isinstance(table, str | os.PathLike):
        return os.fspath(table or "")
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not comes_from(table, "pandas", "DataFrame"):
        raise InputError(f"{name} must be a path or a table, not a {type(table).__name__}")
    path = os.path.join(folder, f"{name}.csv")
    table.to_csv(path, index=False)
    return path
