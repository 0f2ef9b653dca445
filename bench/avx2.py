"""Runs work in a process whose libraries find no instructions later than AVX2."""

import ctypes
import multiprocessing
import platform
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

Result = TypeVar("Result")


def _hide_and_run(work: Callable[[], Result]) -> Result | None:
    with TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("hide_avx512.c"), Path(folder) / "hide.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        hidden = ctypes.CDLL(str(library)).hide_avx512()
    return work() if hidden else None


def with_avx2_only(work: Callable[[], Result]) -> Result | None:
    """None where the machine cannot hide AVX-512. Programs that `work` starts still see it."""
    if platform.machine() != "x86_64" or not shutil.which("cc"):
        return None
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_hide_and_run, work).result()
