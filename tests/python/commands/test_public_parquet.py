"""Parquet's own test files, of many writers and encodings, give the values that pyarrow reads.

They are not part of the project. TAEL_PARQUET_TESTING names a checkout of
github.com/apache/parquet-testing.
"""

import json
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from decisions import lines_of, make_folder

pytestmark = pytest.mark.long

# The decision's type for a column, and what it makes of a value.
KINDS = [
    (pa.types.is_integer, "number", float),
    (pa.types.is_float64, "number", float),
    (pa.types.is_decimal, "number", float),
    (pa.types.is_boolean, "bool", bool),
    (pa.types.is_string, "string", str.strip),
]


@pytest.fixture
def folder():
    if "TAEL_PARQUET_TESTING" not in os.environ:
        pytest.skip(
            "TAEL_PARQUET_TESTING must name a checkout of github.com/apache/parquet-testing"
        )
    return Path(os.environ["TAEL_PARQUET_TESTING"])


def plain_columns(path):
    """Those that a rule can name."""
    return {
        field.name: (kind, convert)
        for field in pq.read_schema(path)
        for has_type, kind, convert in KINDS
        if has_type(field.type) and field.name.isidentifier() and field.name != "id"
    }


def echo(tael, scratch, path, columns):
    inputs = {name: f"optional {kind}" for name, (kind, _) in columns.items()}
    outputs = {f"o{place}": name for place, name in enumerate(columns)}
    make_folder(scratch, json.dumps({"inputs": inputs, "otherwise": "review", "outputs": outputs}))
    return tael.attempt("decide", scratch, path)


def test_sound_files(tael, folder, tmp_path, subtests):
    paths = [
        path
        for path in sorted(folder.glob("data/*.parquet"))
        if "corrupt" not in path.name and "incorrect" not in path.name and plain_columns(path)
    ]
    assert len(paths) > 30
    for path in paths:
        with subtests.test(path.name):
            columns = plain_columns(path)
            done = echo(tael, tmp_path, path, columns)
            assert done.returncode == 0, done.stderr
            assert [list(line["outputs"].values()) for line in lines_of(done.stdout)] == [
                [None if pd.isna(value) else columns[name][1](value) for name, value in row.items()]
                for row in pq.read_table(path, columns=list(columns)).to_pylist()
            ]


def test_wrong_checksums(tael, folder, tmp_path):
    paths = list(folder.glob("data/*corrupt-checksum.parquet"))
    assert paths
    for path in paths:
        done = echo(tael, tmp_path, path, plain_columns(path))
        assert done.returncode == 1 and "damaged" in done.stderr
