"""The windows and ids of release 0.1.0 come through whole, wherever their upgrade is cut off."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest
from decisions import decide
from faulty_machine import FaultyMachine
from program import ROOT
from release_archive import key_flags, redis_on

CASES = ["embedded", "embedded-encrypted", "redis", "redis-encrypted"]


@contextmanager
def old_state(name, work):
    """Gives the case's folder and the flags of its state."""
    work.mkdir()
    archive = ROOT / "tests/releases/windows/0.1.0.tar.xz"
    subprocess.run(["tar", "-xf", archive, "-C", work, name], check=True)
    case = work / name
    flags = ["--state", case / "state", *key_flags(case)]
    if name.startswith("embedded"):
        yield case, flags
        return
    with closing(redis_on(work / "server", case / "dump.rdb")) as redis:
        assert redis("KEYS", "tael:{pay}:key:*")
        yield case, [*flags, "--store", "redis", "--redis", redis.url]
        assert not any(redis("KEYS", f"tael:{{pay}}:{old}:*") for old in ("key", "id", "event"))


def check_answers(tael, case, flags):
    """They are those that 0.1.0 gave, but for the last digits of a decayed sum."""
    expected = json.loads((case / "expected.json").read_text())
    answers = decide(tael, case / "folder", *expected["requests"], flags=flags)
    for now, then in zip(answers, expected["answers"], strict=True):
        assert now["outputs"].pop("f") == pytest.approx(then["outputs"].pop("f"), rel=1e-12)
        assert now["outputs"] == then["outputs"]
        assert now.get("notes") == then.get("notes")
    tael("log", "verify", *flags[:2])


@pytest.mark.sanitized
@pytest.mark.parametrize("name", CASES)
def test_windows_ids_and_erasure_carry_on(tael, tmp_path, name):
    with old_state(name, tmp_path / "old") as (case, flags):
        check_answers(tael, case, flags)
        tael("log", "erase", "--customer", "c1", *flags[:2], *key_flags(case))
        probe = {"card": "c1", "shop": "busy", "amount": 0, "time": "2026-01-01"}
        (answer,) = decide(tael, case / "folder", probe, flags=flags)
    left = [number for number in range(712) if number % 10 and number % 47 != 1]
    refunds = [number for number in left if number < 600 and number % 7 == 0]
    assert [answer["outputs"][name] for name in "npr"] == [len(left) + 1, 0, len(refunds)]


@pytest.mark.long
@pytest.mark.parametrize("name", ["embedded-encrypted", "redis"])
def test_an_upgrade_that_is_killed_goes_on(tael, tmp_path, name):
    machine = FaultyMachine(tmp_path / "faults")
    step = 1
    while True:
        with old_state(name, tmp_path / "old") as (case, flags):
            machine.set("crash", step)
            command = [tael.path, "decide", case / "folder", "-", *flags]
            done = subprocess.run(
                command,
                input=b"card,shop,amount,time\n",
                capture_output=True,
                env=os.environ | machine.env,
            )
            check_answers(tael, case, flags)
        shutil.rmtree(tmp_path / "old")
        if done.returncode != -signal.SIGKILL:
            break
        step += 1 + step // 5
    assert done.returncode == 0 and step > 10
