"""Running a tree model through the program, and comparing with its library."""

import io
import os
import re
import tempfile
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

PATHS = [
    ("reference", {}),
    ("cpu", {"TAEL_ISA": "scalar"}),
    ("cpu", {"TAEL_ISA": "avx2"}),
    ("cpu", {}),
]


def run_rows(tael, model, rows, *flags, env=None):
    """The margins and the scores, from `tael run`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "rows.npy", rows)
        outputs = ["--select", "margin", "--select", "score", "-o", folder, "--threads", 1]
        tael("run", model, "--input", folder / "rows.npy", *outputs, *flags, env=env)
        return np.load(folder / "margin.npy"), np.load(folder / "score.npy")


def score_table(tael, model, table, *flags, env=None):
    """What `tael score` gives for a data frame or the text of a CSV file, as float64 columns."""
    text = table if isinstance(table, str) else table.to_csv(index=False)
    output = tael("score", model, "-", *flags, stdin=text.encode(), env=env).stdout
    scores = pd.read_csv(io.StringIO(output), float_precision="round_trip", skip_blank_lines=False)
    return scores.filter(regex="^score").to_numpy(np.float64)


def assert_same_bits(actual, expected):
    actual, expected = (np.reshape(values, (len(values), -1)) for values in (actual, expected))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


def assert_close_scores(actual, expected, scale=0):
    """Tael's exp and the C library's may differ in the last place, and a link adds a few steps.

    A score that is a sum, which may cancel, is only as exact as its terms: `scale` is their size.
    """
    expected = np.asarray(expected).reshape(len(actual), -1)
    number = np.finfo(actual.dtype)
    np.testing.assert_allclose(
        actual, expected, rtol=8 * number.eps, atol=8 * number.eps * scale + number.tiny
    )


def assert_matches(tael, model, rows, margins, scores, *flags):
    """On every path: the library's margins bit for bit, and its scores."""
    results = [run_rows(tael, model, rows, "--device", d, *flags, env=env) for d, env in PATHS]
    for own_margins, own_scores in results:
        assert_same_bits(own_margins, margins)
        assert_same_bits(own_scores, results[0][1])
    assert_close_scores(results[0][1], scores)


def assert_table_matches(tael, model, table, margins, *flags):
    """On every path, `tael score --raw` gives the library's margins bit for bit."""
    for device, env in PATHS:
        raw = score_table(tael, model, table, "--raw", "--device", device, *flags, env=env)
        assert_same_bits(raw.astype(margins.dtype), margins)


def mutated(content, random):
    """The bytes with a digit, a number or a few of any kind changed, dropped or repeated."""
    digits = [match.start() for match in re.finditer(rb"[0-9]", content)]
    at, digit = random.randrange(len(content)), random.choice(digits)
    number = random.choice([b"-1", b"0", b"7", b"2147483647", b"99999999999", b"1e999", b"NaN"])
    return random.choice(
        [
            content[:digit] + number + content[digit + 1 :],
            content[:digit] + random.choice(b"0123456789").to_bytes() + content[digit + 1 :],
            content[:at] + random.choice([b"\0", b"\xff", random.randbytes(1)]) + content[at + 1 :],
            content[:at] + content[at + random.randint(1, 30) :],
            content[:at] + content[max(at - random.randint(1, 30), 0) :],
        ]
    )


def assert_refuses_damage(tael, content, folder, command, needed):
    """A model cut within its first `needed` bytes is refused. A mutated one is refused or runs."""
    random, path = Random(0), folder / "damaged"
    for length in [1, 2, needed - 1, *random.sample(range(needed), 30)]:
        path.write_bytes(content[:length])
        assert str(path) in tael.refusal(command[0], path, *command[1:]), length
    refusals = 0
    for _ in range(int(os.environ.get("TAEL_MUTATIONS", 100))):
        path.write_bytes(mutated(content, random))
        done = tael.attempt(command[0], path, *command[1:])
        assert not re.search("internal error|std::|memory", done.stderr), done.stderr
        refusals += done.returncode != 0
    assert refusals > 0
