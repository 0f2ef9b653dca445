"""What each release stored still opens whole. release_archive.py makes and describes an archive."""

import json
import subprocess

import numpy as np
import pytest
from decisions import decide, records, replayed
from program import ROOT
from release_archive import input_flags, key_flags

pytestmark = pytest.mark.sanitized
ARCHIVES = sorted((ROOT / "tests/releases").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def release(request, tmp_path):
    subprocess.run(["tar", "-xf", request.param, "-C", tmp_path], check=True)
    return tmp_path


def test_the_first_release_is_kept():
    assert ARCHIVES[0].name == "0.1.0.tar.xz"


def test_engines_give_the_same_bits(tael, release, subtests):
    cases = sorted((release / "engines").iterdir())
    assert len(cases) >= 16
    for case in cases:
        with subtests.test(case.name):
            tael("run", case / "model.tael", *input_flags(case), "-o", case / "now")
            for file in (case / "out").iterdir():
                then, now = np.load(file), np.load(case / "now" / file.name)
                assert (now.shape, now.tobytes()) == (then.shape, then.tobytes())


@pytest.mark.parametrize("name", ["plain", "encrypted", "credit", "fraud", "advice"])
def test_state_is_read_replayed_and_carried_on(tael, release, name):
    case = release / "decisions" / name
    state, key = case / "state", key_flags(case)
    expected = json.loads((case / "expected.json").read_text())
    assert "is sound" in tael("log", "verify", "--state", state, "--head", expected["head"]).stdout
    for now, then in zip(records(tael, state, *key), expected["records"], strict=True):
        assert then.items() <= now.items()
    results = ["erased" if "erased" in record else "same" for record in expected["records"]]
    assert results and replayed(tael, state, *key) == results

    # Old ids keep their answers, and new requests see the old events.
    flags = ["--state", state, *key] if expected["carries_on"] else []
    answers = decide(tael, case / "folder", *expected["requests"], flags=flags)
    for now, then in zip(answers, expected["answers"], strict=True):
        assert then.items() <= now.items()
    tael("log", "verify", "--state", state, "--head", expected["head"])
