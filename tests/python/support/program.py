"""The checkout, and the program that was built from it."""

import functools
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


class Tael:
    """Runs the program: tael("score", model, table).stdout."""

    def __init__(self):
        self.path = Path(os.environ.get("TAEL_BIN", ROOT / "build/bin/tael")).resolve()

    @functools.cached_property
    def sanitizer(self):
        """The one that the program was built with, "address" or "thread", if any."""
        program = self.path.read_bytes()
        marks = {"address": b"__asan_init", "thread": b"__tsan_init"}
        return next((name for name, mark in marks.items() if mark in program), None)

    def attempt(self, *args, stdin=None, env=None):
        done = subprocess.run(
            [self.path, *map(str, args)],
            input=stdin,
            capture_output=True,
            timeout=300,
            env=os.environ | (env or {}),
        )
        done.stdout = done.stdout.decode(errors="replace")
        done.stderr = done.stderr.decode(errors="replace")
        assert done.returncode >= 0, f"killed by signal {-done.returncode}: {done.stderr}"
        assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
        return done

    def __call__(self, *args, **options):
        done = self.attempt(*args, **options)
        assert done.returncode == 0, done.stderr
        return done

    def refusal(self, *args, **options):
        """The message of a run that must fail."""
        done = self.attempt(*args, **options)
        assert done.returncode != 0, f"it succeeded: {done.stdout[:300]}"
        return done.stderr
