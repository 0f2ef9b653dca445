"""`dcn` with 1.2 billion parameters on the GPU: whole, and with a quarter of its tables there."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.gpu import on_gpu
from bench.model import Array, BenchError, Model
from bench.program import input_flags
from bench.records import Figure
from bench.settings import Settings
from bench.workloads.catalog import STANDARD

FIELDS, DENSE, WIDTH = 26, 460, 16
FIELD_ROWS = 2_880_000
TABLE_BYTES = 4 * FIELDS * FIELD_ROWS * WIDTH

BATCHES = (1, 4096)
SECONDS = 0.12
# No call's ids may come round again, or they would find their rows on the device.
POOL_ROWS = 1 << 21


def _enlarged(small: Model, folder: Path) -> Path:
    """The same network, with longer tables in a file beside it."""
    import onnx

    model = onnx.load(small.path)
    by_shape = {tuple(each.dims): each for each in model.graph.initializer}
    offsets = by_shape[(FIELDS,)]
    offsets.CopyFrom(onnx.numpy_helper.from_array(np.arange(FIELDS) * FIELD_ROWS, offsets.name))

    random = np.random.default_rng(0)
    with (folder / "tables.bin").open("wb") as file:
        for _ in range(FIELDS):
            (random.random((FIELD_ROWS, WIDTH), np.float32) - 0.5).tofile(file)
    table = by_shape[max(by_shape)]
    table.ClearField("raw_data")
    table.dims[0] = FIELDS * FIELD_ROWS
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="tables.bin")
    (folder / "dcn.onnx").write_bytes(model.SerializeToString())
    return folder / "dcn.onnx"


def _ids(distribution: str) -> Array:
    """Over the whole of each table. Zipf's rank k has a chance of about 1/k, and lies anywhere."""
    random = np.random.default_rng(1)
    draws = random.random((POOL_ROWS, FIELDS))
    if distribution == "uniform":
        return (draws * FIELD_ROWS).astype(np.int64)
    ids: Array = random.permutation(FIELD_ROWS)[((FIELD_ROWS + 1) ** draws).astype(np.int64) - 1]
    return ids


def tables_suite(settings: Settings) -> Iterator[Figure]:
    whole = on_gpu(settings)
    budgets = {
        "whole": whole,
        "a quarter": replace(whole, flags=(*whole.flags, "--table-memory", str(TABLE_BYTES // 4))),
    }
    with tempfile.TemporaryDirectory(dir=settings.store.folder.parent) as name:
        folder = Path(name)
        model = _enlarged(settings.store.model(STANDARD["dcn"], [1]), folder)
        files = {"dense": folder / "dense.npy", "ids": folder / "ids.npy"}
        dense = np.random.default_rng(2).standard_normal((max(BATCHES), DENSE), np.float32)
        np.save(files["dense"], dense)

        for distribution in ("uniform", "Zipf"):
            ids = _ids(distribution)
            np.save(files["ids"], ids)
            feed = {"dense": dense, "ids": ids[: len(dense)]}
            on_cpu = settings.tael.scores(model, feed).tobytes()
            for held, program in budgets.items():
                if program.scores(model, feed).tobytes() != on_cpu:
                    raise BenchError(f"with {held} on the GPU, the scores are not the CPU's")
                for batch in BATCHES:
                    flags = ["--batch", batch, "--seconds", SECONDS, "--json", *program.flags]
                    report = json.loads(program("bench", model, *input_flags(files), *flags))
                    result = report["results"][0]
                    if 1.2 * result["calls"] * batch > POOL_ROWS:
                        raise BenchError("the ids ran out; raise POOL_ROWS")
                    hit_rate = 1 if held == "whole" else result["table_hit_rate"]
                    yield Figure(
                        "dcn",
                        f"{held} on the GPU, {distribution} ids, batch {batch}",
                        result["p50_us"],
                        " µs",
                        f"p99 {result['p99_us']:,.0f} µs; {hit_rate:.1%} of rows from the GPU, "
                        f"which holds {report['weight_bytes'] / 1e9:.2f} GB",
                    )
