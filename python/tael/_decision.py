import datetime
import decimal
import json
import os
import uuid
from collections.abc import Mapping
from typing import Any

from tael._errors import InputError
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

        if key_file and not state:
            raise InputError("key_file needs state")
        paths = os.fspath(folder), os.fspath(state), os.fspath(key_file)
        self._open = OpenDecision(*paths, redis, os.environ.get("TAEL_REDIS_PASSWORD", ""), device)
        self._tenant = tenant

    def decide(self, inputs: Mapping[str, Any], id: str | None = None) -> dict[str, Any]:
        """The answer that the server would give. An id that was seen gets its first answer."""
        answer: dict[str, Any] = json.loads(self._open.decide(_body(inputs, id), self._tenant))
        return answer

    def add_event(self, name: str, inputs: Mapping[str, Any], id: str | None = None) -> None:
        """Adds one of the folder's events to its windows, once for each id."""
        self._open.add_event(name, _body(inputs, id), self._tenant)

    def close(self) -> None:
        """Lets another process use the state folder."""
        self._open.close()

    def __enter__(self) -> "Decision":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _body(inputs: Mapping[str, Any], id: str | None) -> str:
    request = {"id": str(uuid.uuid4() if id is None else id), "inputs": dict(inputs)}
    return json.dumps(request, default=_plain)


def _plain(value: Any) -> Any:
    """NumPy's and pandas' values, as JSON has them."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return float(value)
    if type(value).__name__ == "datetime64":
        return value.astype("datetime64[us]").item()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InputError(f"an input cannot be a {type(value).__name__}")
