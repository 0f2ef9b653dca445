"""Scoring a PMML file with the program and with pypmml."""

import io
import json

import numpy as np
import pandas as pd
import pypmml


def by_pypmml(path, frame):
    """Its outputs for each row. JSON of our own keeps all the digits, which a frame would lose."""
    records = [
        {name: value for name, value in row.items() if not pd.isna(value)}
        for row in frame.to_dict("records")
    ]
    model = pypmml.Model.fromFile(str(path))
    return pd.DataFrame(json.loads(model.predict(json.dumps(records)))).sort_index(axis=1)


def by_tael(tael, path, frame, *flags):
    """The columns of `tael score`. Those of a row that fails are empty."""
    table = frame.assign(row=range(len(frame))).to_csv(index=False).encode()
    done = tael.attempt("score", path, "-", "--id", "row", "--keep-going", *flags, stdin=table)
    assert done.stdout, done.stderr
    found = pd.read_csv(io.StringIO(done.stdout), float_precision="round_trip", index_col="row")
    return found.drop(columns="error", errors="ignore").reindex(range(len(frame)))


def assert_same_numbers(actual, expected, tolerance=1e-12):
    """Both have a number for the same rows, which are not few, and it is not always the same."""
    actual = np.asarray(actual, dtype=float).reshape(len(actual), -1)
    expected = np.asarray(expected, dtype=float).reshape(len(expected), -1)
    assert len(np.unique(expected[~np.isnan(expected)])) > 1
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
