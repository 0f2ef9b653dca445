"""How Tael's time grows with the rows, the trees and the threads."""

import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.model import Model
from bench.records import Figure
from bench.settings import Settings
from bench.timing import Contender, on_cores
from bench.workloads.catalog import STANDARD

BATCH = 4096
NEARLY_TENFOLD = 11.0
SECOND_CORE_GAIN = 1.8

# The targets are within a tenth of the ideal, so they need more rounds than a lead does.
ROUNDS_FACTOR = 3


def _with_trees_tenfold(model: Model) -> Path:
    path = model.derived("-tenfold.json")
    if not path.exists():
        document = json.loads(model.path.read_text())
        forest = document["learner"]["gradient_booster"]["model"]
        forest["trees"] = [tree | {"id": i} for i, tree in enumerate(forest["trees"] * 10)]
        forest["tree_info"] *= 10
        forest["iteration_indptr"] = list(range(len(forest["trees"]) + 1))
        forest["gbtree_model_param"]["num_trees"] = str(len(forest["trees"]))
        path.write_text(json.dumps(document))
    return path


def _ratio(settings: Settings, slow: Contender, quick: Contender, cores: int) -> tuple[float, str]:
    schedule = replace(settings.schedule, rounds=ROUNDS_FACTOR * settings.schedule.rounds)
    with on_cores(cores):
        times = schedule.race({"slow": slow, "quick": quick})
    first, second = times["slow"].p50_us, times["quick"].p50_us
    return first / second, f"{first:,.0f} µs against {second:,.0f} µs"


def growth_suite(settings: Settings) -> Iterator[Figure]:
    cores = len(os.sched_getaffinity(0))
    for workload in settings.chosen(STANDARD["xgb"], STANDARD["lgb"], STANDARD["mlp"]):
        name = workload.name
        model = settings.store.model(workload, [BATCH])
        files = model.input_files(BATCH)
        plain = settings.tael.contender(model.path, files, BATCH)

        larger = {"rows": settings.tael.contender(model.path, files, 10 * BATCH)}
        if model.format == "xgboost":
            larger["trees"] = settings.tael.contender(_with_trees_tenfold(model), files, BATCH)
        for what, contender in larger.items():
            ratio, detail = _ratio(settings, contender, plain, 1)
            measure = f"Time for ten times the {what}"
            yield Figure(name, measure, ratio, "x", detail, at_most=NEARLY_TENFOLD)

        for threads in (count for count in (2, 4, 8, 16) if count <= cores):
            program = replace(settings.tael, flags=("--threads", str(threads)))
            ratio, detail = _ratio(
                settings, plain, program.contender(model.path, files, BATCH), threads
            )
            target = SECOND_CORE_GAIN if threads == 2 else None
            yield Figure(name, f"Speed on {threads} threads", ratio, "x", detail, at_least=target)
