"""The least time that a network's matrix products can take on this core."""

import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from bench.model import Model


@cache
def _ceilings(working_set: int) -> tuple[float, float]:
    """GFLOP/s, and GB/s from a buffer of so many bytes."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "ceiling"
        source = Path(__file__).with_name("ceiling.c")
        flags = ["-O2", "-march=native", "-ffp-contract=fast"]
        subprocess.run(["cc", *flags, source, "-o", program], check=True)
        arithmetic, bandwidth = subprocess.check_output([program, str(working_set)]).split()
    return float(arithmetic), float(bandwidth)


def work_of(model: Model) -> dict[str, int] | None:
    """The `operations` of one row and the `weight_bytes`, where all of that work must be done."""
    path = model.inputs_folder / "work.json"
    return json.loads(path.read_text()) if path.exists() else None


def floor_us(model: Model, batch: int) -> float | None:
    """The longer of doing the arithmetic and of reading the weights once."""
    work = work_of(model)
    if work is None or not shutil.which("cc"):
        return None
    arithmetic, bandwidth = _ceilings(work["weight_bytes"])
    return max(batch * work["operations"] / arithmetic, work["weight_bytes"] / bandwidth) / 1e3
