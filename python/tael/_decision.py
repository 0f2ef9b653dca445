import dataclasses
import datetime
import decimal
import os
from collections.abc import Mapping
from typing import Any, overload

from tael._errors import InputError
from tael._frames import Job, is_frame, is_path, library_of, log_notes, plain_value
from tael._model import Path


class Decision:
    """A decision folder, in this process. Threads may share one.

    With `state`, each answer is on disk before it is returned, and windows and ids outlive the
    process. Without it, nothing is recorded.
    """

    def __init__(
        self,
        folder: Path,
        *,
        state: Path = "",
        key_file: Path = "",
        redis: str = "",
        tenant: str = "default",
        device: str = "cpu",
    ) -> None:
        from tael._decisions import OpenDecision

        stores = {"state": state, "key_file": key_file, "redis": redis}
        self._open = OpenDecision(os.fspath(folder), tenant, device, stores)

    @overload
    def decide(self, inputs: Mapping[str, Any], id: str | None = None) -> dict[str, Any]: ...
    @overload
    def decide(self, inputs: Any, id: str | None = None, **flags: Any) -> Any: ...
    def decide(self, inputs: Any, id: str | None = None, **flags: Any) -> Any:
        """The answer that the server would give. An id that was seen gets its first answer.

        A data frame, or the path of a table, gives a frame with a row for each answer. `id` then
        names the column of ids, and further keywords are the flags of `tael decide`.
        """
        if flags or (type(inputs) is not dict and (is_frame(inputs) or is_path(inputs))):
            return self._decide_table(inputs, flags | {"id": id})
        given = inputs if type(inputs) is dict else dict(inputs)
        return self._open.decide(given, None if id is None else str(id), _plain)

    def add_event(self, name: str, inputs: Mapping[str, Any], id: str | None = None) -> None:
        """Adds one of the folder's events to its windows, once for each id."""
        self._open.add_event(name, dict(inputs), None if id is None else str(id), _plain)

    def close(self) -> None:
        """Lets another process use the state folder."""
        self._open.close()

    def __enter__(self) -> "Decision":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _decide_table(self, table: Any, flags: dict[str, Any]) -> Any:
        from tael import _decisions

        with Job(_decisions, flags.pop("progress", None)) as job:
            results = job.results(flags.pop("returns", "") or library_of(table))
            rows = job.table(table, "table")
            failed, notes = job.run(
                lambda: _decisions.decide_table(self._open, rows, results, flags)
            )
            log_notes(notes + ([f"no answer for {failed} of the rows"] if failed else []))
            return job.frame(like=table)


def _plain(value: Any) -> Any:
    """NumPy's and pandas' values and the like, as Python's own types have them."""
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if type(value).__name__ == "DataFrame":
        return value.to_dict("records") if hasattr(value, "iloc") else value.to_dicts()
    is_time = isinstance(value, datetime.date | datetime.timedelta)
    if is_time or hasattr(value, "tolist") or type(value).__name__ in ("NAType", "NaTType"):
        return plain_value(value)
    raise InputError(f"an input cannot be a {type(value).__name__}")
