"""The zoo on one CPU thread. A model that fails is recorded as such, and the others go on."""

from collections.abc import Callable, Iterator
from functools import partial

from bench.compare import race
from bench.model import BenchError
from bench.records import Comparison, Failure
from bench.settings import Settings
from bench.workloads.catalog import SURVEY, ZOO, Workload

MOST_REASON_CHARACTERS = 300


def reason_for(error: Exception) -> str:
    text = str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:MOST_REASON_CHARACTERS]


def surviving(
    workload: Workload, batches: list[int], rows: Callable[[], Iterator[Comparison]]
) -> Iterator[Comparison | Failure]:
    """The rows, and after an error a failure for each batch that is left."""
    left = list(batches)
    try:
        for row in rows():
            left.remove(row.batch)
            yield row
    except Exception as error:  # Each library has errors of its own.
        yield from (Failure(workload.name, batch, reason_for(error)) for batch in left)


def _race_each(
    settings: Settings, workloads: dict[str, Workload]
) -> Iterator[Comparison | Failure]:
    for workload in settings.chosen(*workloads.values()):
        batches = settings.batches or list(workload.targets)
        yield from surviving(workload, batches, partial(race, settings, workload, batches))


def zoo_suite(settings: Settings) -> Iterator[Comparison | Failure]:
    return _race_each(settings, ZOO)


def survey_suite(settings: Settings) -> Iterator[Comparison | Failure]:
    return _race_each(settings, SURVEY)
