"""Work from files to files, which the package's own `tael` command does."""

import logging
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from tael._errors import Error, GateError, InputError, NotFoundError
from tael._live import comes_from
from tael._model import Path
from tael._program import PROGRAM

_USAGE, _CHECK_FAILED = 2, 3
_LABEL = "(label)"


def backfill(
    folder: Path, history: Any, *, events: Mapping[str, Any] | None = None, **flags: Any
) -> Any:
    """Each past request's features as of its own time, as a pandas data frame.

    `history` and each of `events` is a path, a data frame or an Arrow table. Further keywords are
    the flags of `tael backfill`: `state` loads the events into a state folder too.
    """
    import pandas

    with tempfile.TemporaryDirectory() as scratch:
        files = [
            f"{name}={_table_file(table, scratch, f'events-{index}')}"
            for index, (name, table) in enumerate((events or {}).items())
        ]
        output = flags.pop("output", os.path.join(scratch, "features.csv"))
        arguments = [folder, _table_file(history, scratch, "history")]
        _run("backfill", arguments, {"output": output, "events": files} | flags)
        exactly = {"keep_default_na": False, "na_values": [""], "float_precision": "round_trip"}
        features = pandas.read_csv(output, converters={0: str}, **exactly)
    if comes_from(history, "pandas"):
        features.index = history.index
    return features


def _as_frame(table: Any, name: str) -> Any:
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not comes_from(table, "pandas", "DataFrame"):
        raise InputError(f"{name} must be a path or a table, not a {type(table).__name__}")
    return table


def _table_file(table: Any, folder: str, name: str) -> str:
    if isinstance(table, str | os.PathLike):
        return os.fspath(table)
    path = os.path.join(folder, f"{name}.csv")
    _as_frame(table, name).to_csv(path, index=False)
    return path


def _spell(flags: Mapping[str, Any]) -> Iterator[str]:
    for name, given in flags.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                yield flag if value is True else f"{flag}={value}"


def _run(command: str, paths: list[Path], flags: Mapping[str, Any]) -> None:
    for path in paths:
        if not os.path.exists(path):
            raise NotFoundError(f"cannot open {os.fspath(path)}: No such file or directory")
    words = [str(PROGRAM), command, *(os.path.abspath(path) for path in paths), *_spell(flags)]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True)
    said = re.sub(r"(?m)^tael: ", "", done.stderr.decode(errors="replace")).strip()
    if done.returncode != 0:
        kind = {_USAGE: InputError, _CHECK_FAILED: GateError}.get(done.returncode, Error)
        raise kind(said or f"tael {command} ended with the status {done.returncode}")
    if said:
        logging.getLogger("tael").warning("%s", said)
