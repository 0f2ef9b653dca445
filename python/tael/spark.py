"""Scores, decides and backfills Spark's data frames. Each partition goes through Arrow batches.

Every executor needs this package and pyarrow. It needs no file: models and folders are broadcast.
"""

import contextlib
import functools
import io
import itertools
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

import tael
from tael import _decisions
from tael._errors import InputError
from tael._model import Path

__all__ = ["backfill", "decide", "score"]

_KEY, _PLACE, _REQUESTS = "__tael_key", "__tael_place", "__tael_requests"
# A table is passed on once it has so many rows, since each call has a cost of its own.
_ROWS_IN_CALL = 100_000

Tables = Iterator[pa.Table]


def score(frame: DataFrame, model: Any, *, id: str, **flags: Any) -> DataFrame:
    """Each row's id and score. `model` and `flags` are as `tael.score` takes them."""
    loaded = model if isinstance(model, tael.Model) else tael.load(model)
    shared = frame.sparkSession.sparkContext.broadcast(loaded)
    flags |= {"id": id, "progress": False}

    def work(tables: Tables) -> Tables:
        return (tael.score(shared.value, table, **flags) for table in tables)

    return _map(frame, work, tael.score(loaded, _empty(frame), **flags))


def decide(frame: DataFrame, folder: Path, *, id: str, **flags: Any) -> DataFrame:
    """Each row's answer, as `Decision.decide` gives it for a frame. Nothing is recorded.

    Where the decision has windows, the rows of one key are decided together, in the order of their
    times. Each sees those before it.
    """
    packed = _broadcast_folder(frame, folder)
    flags |= {"id": id, "progress": False, "threads": 1}

    def work(tables: Tables) -> Tables:
        with _unpacked(packed.value) as copy, tael.Decision(copy) as decision:
            yield from (decision.decide(table, **flags) for table in tables)

    keys, time = _decisions.partition_key(os.fspath(folder))
    if keys:
        order = [functions.col(_quoted(time))] if time else []
        if time and frame.schema[time].dataType.typeName() == "string":
            order = [order[0].try_cast("timestamp"), *order]  # Its zones may differ.
        placed = frame.withColumn(_PLACE, functions.monotonically_increasing_id())
        frame = _by_key(placed, _key_of(keys[""]), *order, _PLACE).drop(_PLACE)
    with tael.Decision(folder) as decision:
        return _map(frame, work, decision.decide(_empty(frame), **flags))


def backfill(
    history: DataFrame,
    folder: Path,
    *,
    id: str,
    events: Mapping[str, DataFrame] | None = None,
    **flags: Any,
) -> DataFrame:
    """Each past request's features, as `tael.backfill` gives them, with history split by key.

    One input must be in the key of every window. An executor holds one partition at a time.
    """
    if refused := {"state", "store", "output", "tensors", "subgraphs"} & set(flags):
        raise InputError(f"{refused.pop()} is not for Spark, whose executors share no files")
    packed = _broadcast_folder(history, folder)
    flags |= {"id": id, "progress": False, "returns": "arrow"}
    keys, _ = _decisions.partition_key(os.fspath(folder))
    frames = {_REQUESTS: history, **(events or {})}

    def features_of(copy: Path, tables: dict[str, pa.Table]) -> Any:
        return tael.backfill(copy, tables.pop(_REQUESTS), events=tables, **flags)

    sample = features_of(folder, {name: _empty(frame) for name, frame in frames.items()})

    # One frame has them all, with a struct for each that is null in the others' rows.
    columns = {_REQUESTS if name == "" else name: column for name, column in keys.items()}
    parts = [
        frame.select(
            (
                _key_of(columns[name])
                if name in columns
                else functions.col(_quoted(id)).cast("string")
            ).alias(_KEY),
            functions.monotonically_increasing_id().alias(_PLACE),
            functions.struct("*").alias(name),
        )
        for name, frame in frames.items()
        if name == _REQUESTS or name in columns
    ]
    together = functools.reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
    names = together.columns[2:]

    def work(tables: Tables) -> Tables:
        if held := list(tables):
            whole = pa.concat_tables(held)
            apart = {name: pa.Table.from_struct_array(whole[name].drop_null()) for name in names}
            with _unpacked(packed.value) as copy:
                yield features_of(copy, apart)

    return _map(_by_key(together, _KEY, _PLACE).drop(_KEY, _PLACE), work, sample)


def _map(frame: DataFrame, work: Callable[[Tables], Tables], sample: pa.Table) -> DataFrame:
    """`sample` has the columns that `work` gives."""
    schema = from_arrow_schema(sample.schema)
    as_sparks = to_arrow_schema(schema, timezone="UTC")

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in work(_gathered(batches)):
            yield from table.cast(as_sparks).to_batches()

    return frame.mapInArrow(run, schema)


def _gathered(batches: Iterator[pa.RecordBatch]) -> Tables:
    for first in batches:
        more = itertools.islice(batches, _ROWS_IN_CALL // max(first.num_rows, 1))
        yield pa.Table.from_batches([first, *more])


def _empty(frame: DataFrame) -> pa.Table:
    """A table with no rows, by which the driver finds the results' columns and most mistakes."""
    return to_arrow_schema(frame.schema, timezone="UTC").empty_table()


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _key_of(column: str) -> Any:
    """The same for all values that may be one key, such as 12, 12.0 and " 12"."""
    text = functions.regexp_replace(
        functions.col(_quoted(column)).cast("string"), r"(?U)^\s+|\s+$", ""
    )
    return functions.coalesce((text.try_cast("double") + 0.0).cast("string"), text)


def _by_key(frame: DataFrame, key: Any, *order: Any) -> DataFrame:
    # With a number, Spark does not merge the partitions, each of which is held in memory.
    count = int(frame.sparkSession.conf.get("spark.sql.shuffle.partitions") or 200)
    return frame.repartition(count, key).sortWithinPartitions(*order)


def _broadcast_folder(frame: DataFrame, folder: Path) -> Any:
    """Sends the files that the decision is made of, and none that only lie beside them."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for name, path in _decisions.files_of(os.fspath(folder)):
            archive.write(path, name)
    # A decision that has no name of its own takes its folder's.
    name = os.path.basename(os.path.abspath(folder if os.path.isdir(folder) else f"{folder}/.."))
    return frame.sparkSession.sparkContext.broadcast((name, packed.getvalue()))


@contextlib.contextmanager
def _unpacked(packed: tuple[str, bytes]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = os.path.join(scratch, packed[0])
        zipfile.ZipFile(io.BytesIO(packed[1])).extractall(folder)
        yield folder
