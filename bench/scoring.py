"""`tael score` on a large CSV and on Parquet, beside a frame library and XGBoost.

Each is a whole program, on one core.
"""

import importlib.util
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.agreement import FOREST_TOLERANCE, check_scores
from bench.model import BenchError, Model
from bench.program import usage_of
from bench.records import Figure
from bench.settings import Settings
from bench.timing import on_cores
from bench.workloads.catalog import STANDARD

LEAD = 5.0
PARQUET_LEAD = 10.0
MOST_MEGABYTES = 200.0
CHECKED_ROWS = 20_000

NOTEBOOK = """
import sys, pandas, xgboost
model, table, out = sys.argv[1:]
rows = pandas.read_csv(table, index_col="id", dtype={f"x{i}": "float32" for i in range(1000)})
scores = xgboost.Booster({"nthread": 1}, model_file=model).inplace_predict(rows.to_numpy())
pandas.DataFrame({"score": scores}, rows.index).to_csv(out)
"""

PARQUET_NOTEBOOKS = {
    "polars": """
import sys, polars, xgboost
model, table, out = sys.argv[1:]
rows = polars.read_parquet(table)
scores = xgboost.Booster({"nthread": 1}, model_file=model).inplace_predict(
    rows.drop("id").to_numpy(order="c"))
rows.select("id", score=scores).write_parquet(out)
""",
    "pyarrow": """
import sys, pyarrow, pyarrow.parquet, xgboost
model, table, out = sys.argv[1:]
rows = pyarrow.parquet.read_table(table)
scores = xgboost.Booster({"nthread": 1}, model_file=model).inplace_predict(rows.drop_columns("id"))
pyarrow.parquet.write_table(pyarrow.table({"id": rows["id"], "score": scores}), out)
""",
}


def _write_parquet(model: Model, count: int, path: Path) -> None:
    """As pyarrow writes by default. Each column is drawn alone, so that no run of rows repeats."""
    import pyarrow.parquet

    rows = np.load(model.rows_path)
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.choice(column, count) for i, column in enumerate(rows.T)}
    pyarrow.parquet.write_table(pyarrow.table({"id": np.arange(count), **columns}), path)


def _parquet_figure(settings: Settings, name: str, model: Model) -> Figure:
    import pyarrow.parquet

    with tempfile.TemporaryDirectory() as folder, on_cores(1):
        table, ours, theirs = (
            Path(folder) / f"{stem}.parquet" for stem in ("in", "ours", "theirs")
        )
        _write_parquet(model, settings.csv_rows, table)
        flags = ["--id", "id", "-o", ours, *settings.tael.flags]
        tael = usage_of([settings.tael.path, "score", model.path, table, *flags])
        seconds, peer = min(
            (usage_of([sys.executable, "-c", program, model.path, table, theirs]).seconds, peer)
            for peer, program in PARQUET_NOTEBOOKS.items()
        )
        scores, expected = (
            pyarrow.parquet.read_table(path)["score"].to_numpy() for path in (ours, theirs)
        )
        check_scores("tael score", scores, expected, FOREST_TOLERANCE)
    return Figure(
        name,
        f"Parquet: lead over polars or pyarrow and XGBoost, {settings.csv_rows:,} rows",
        seconds / tael.seconds,
        "x",
        f"{tael.seconds:.2f} s, {tael.peak_megabytes:.0f} MB, against {seconds:.1f} s with {peer}",
        at_least=PARQUET_LEAD,
    )


def _write_table(model: Model, count: int, path: Path) -> None:
    rows = np.load(model.rows_path)
    lines = [",".join(f"{cell:.9g}" for cell in row) for row in rows.tolist()]
    with path.open("w") as table:
        table.write(",".join(["id", *(f"x{i}" for i in range(rows.shape[1]))]) + "\n")
        table.writelines(f"{row},{lines[row % len(lines)]}\n" for row in range(count))


def scoring_suite(settings: Settings) -> Iterator[Figure]:
    for workload in settings.chosen(STANDARD["xgb"]):
        if not all(map(importlib.util.find_spec, ("pandas", "polars", "pyarrow", "xgboost"))):
            raise BenchError("not run: it needs pandas, polars, pyarrow and XGBoost")
        if not shutil.which("/usr/bin/time"):
            raise BenchError("not run: it needs GNU time, the package 'time'")
        model = settings.store.model(workload, [1])
        with tempfile.TemporaryDirectory() as name, on_cores(1):
            table, ours, theirs = (Path(name) / f"{stem}.csv" for stem in ("in", "ours", "theirs"))
            _write_table(model, settings.csv_rows, table)
            flags = ["--id", "id", "-o", ours, *settings.tael.flags]
            tael = usage_of([settings.tael.path, "score", model.path, table, *flags])
            peer = usage_of([sys.executable, "-c", NOTEBOOK, model.path, table, theirs])
            rows = min(CHECKED_ROWS, settings.csv_rows)
            scores, expected = (
                np.loadtxt(path, delimiter=",", skiprows=1, max_rows=rows)
                for path in (ours, theirs)
            )
            check_scores("tael score", scores, expected, FOREST_TOLERANCE)

        size = f"{settings.csv_rows:,} rows"
        yield Figure(
            workload.name,
            f"Lead over pandas and XGBoost, {size}",
            peer.seconds / tael.seconds,
            "x",
            f"{tael.seconds:.2f} s against {peer.seconds:.1f} s",
            at_least=LEAD,
        )
        yield Figure(
            workload.name,
            f"Peak memory, {size}",
            tael.peak_megabytes,
            " MB",
            f"against {peer.peak_megabytes:,.0f} MB",
            at_most=MOST_MEGABYTES,
        )
        yield _parquet_figure(settings, workload.name, model)
