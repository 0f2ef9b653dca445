"""The jobs behind `tael backfill`, `tael compare` and `tael report`, in this process."""

import html
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tael._errors import InputError
from tael._frames import Job, library_of, log_notes
from tael._model import Path
from tael._progress import Progress


class Report(dict[str, Any]):
    """A command's JSON. A notebook shows it as the page that the command's `--html` writes."""

    def __init__(self, text: str = "{}", page: str = "") -> None:
        super().__init__(json.loads(text))
        self.html = page
        self.swaps: Any = None  # A data frame, if `compare` was asked for one.

    def _repr_html_(self) -> str:
        # A frame of its own keeps the page's styles out of the notebook.
        return (
            f'<iframe srcdoc="{html.escape(self.html)}" sandbox="allow-scripts" '
            'style="width: 100%; height: 48em; border: 0"></iframe>'
        )


def backfill(
    folder: Path,
    history: Any,
    *,
    events: Mapping[str, Any] | None = None,
    returns: str = "",
    progress: Progress = None,
    **flags: Any,
) -> Any:
    """Each past request's features as of its own time, as a data frame.

    `history` and each of `events` is a path, a data frame or an Arrow table. The result is of
    polars if `history` is, and otherwise of pandas, unless `returns` is "polars" or "arrow".
    Further keywords are the flags of `tael backfill`: `state` loads the events into a state folder.
    """
    from tael import _decisions

    library = returns or ("polars" if library_of(history) == "polars" else "pandas")
    with Job(_decisions, progress) as job:
        files = [(name, job.table(table, name)) for name, table in (events or {}).items()]
        paths = os.fspath(folder), job.table(history, "history"), files, job.results(library)
        log_notes(job.run(lambda: _decisions.backfill(*paths, flags)))
        features = job.frame(like=history)
    if library == "pandas":
        # A column whose numbers are all whole, as counts are, has integers.
        for name, column in features.select_dtypes("float64").items():
            if np.all((np.abs(column) < 2**53) & (column == np.trunc(column))):
                features[name] = column.to_numpy(np.int64)
    return features


def compare(
    old: Path,
    new: Path,
    requests: Any = None,
    *,
    swaps: bool = False,
    labels: Any = None,
    progress: Progress = None,
    **flags: Any,
) -> Report:
    """What two versions make of the same requests, as `tael compare --json` gives it.

    `requests` and `labels` are paths, data frames or Arrow tables. Without `requests`, `state`
    names the log that has them. With `swaps`, the result's member of that name is a frame of the
    requests that would change. Further keywords are the command's flags.
    """
    from tael import _decisions

    if not isinstance(swaps, bool):
        raise InputError("swaps takes True or False. They come as a data frame, for you to save")
    with Job(_decisions, progress) as job:
        flags["labels"] = job.table(labels, "labels")
        paths = os.fspath(old), os.fspath(new), job.table(requests, "requests")
        flags["swaps"] = job.results(library_of(requests)) if swaps else None
        result = Report(*job.run(lambda: _decisions.compare(*paths, flags)))
        result.swaps = job.frame(like=None) if swaps else None
        return result


def report(
    state: Path | list[Path],
    *,
    baseline: Any = None,
    labels: Any = None,
    groups: Any = None,
    progress: Progress = None,
    **flags: Any,
) -> Report:
    """A decision's rates, stability and power, from its log, as `tael report` gives them.

    `baseline`, `labels` and `groups` are paths, data frames or Arrow tables. Further keywords are
    the command's flags.
    """
    from tael import _decisions

    with Job(_decisions, progress) as job:
        tables = {"baseline": baseline, "labels": labels, "groups": groups}
        flags |= {name: job.table(table, name) for name, table in tables.items()}
        return Report(*job.run(lambda: _decisions.report(flags | {"state": state})))
