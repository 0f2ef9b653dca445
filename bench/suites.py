"""The suites, by the name that the command line, the results and the docs use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.advice import advice_suite
from bench.backfill import backfill_suite
from bench.batching import gpu_server_suite
from bench.compare import shapes_suite, small_batches_suite, standard_suite
from bench.compression import compression_suite
from bench.console import console_suite
from bench.decisions import decisions_suite
from bench.explaining import explaining_suite
from bench.formats import formats_suite
from bench.fraud import fraud_suite
from bench.gpu import describe_gpu_machine, gpu_half_suite, gpu_suite
from bench.gpu_decisions import gpu_decisions_suite
from bench.gpu_forests import gpu_forests_suite
from bench.gpu_resident import resident_suite
from bench.gpu_tables import tables_suite
from bench.gpu_zoo import gpu_recurrent_suite, gpu_zoo_suite
from bench.growth import growth_suite
from bench.loading import loading_suite
from bench.pipelines import pipelines_suite
from bench.precision import auto_suite, int8_suite
from bench.python_calls import python_suite
from bench.records import Record, describe_machine
from bench.rules import rules_suite
from bench.scoring import scoring_suite
from bench.serving import server_suite
from bench.settings import Settings
from bench.text import text_suite
from bench.ticks import ticks_suite
from bench.windows import windows_suite
from bench.zoo import survey_suite, zoo_suite


@dataclass(frozen=True)
class Suite:
    run: Callable[[Settings], Iterator[Record]]
    by_default: bool = True
    machine: Callable[[], str] = describe_machine


SUITES = {
    "zoo": Suite(zoo_suite),
    "survey": Suite(survey_suite, by_default=False),
    "cpu": Suite(standard_suite),
    "small-batches": Suite(small_batches_suite),
    "shapes": Suite(shapes_suite),
    "growth": Suite(growth_suite),
    "many-cores": Suite(growth_suite, by_default=False),
    "score": Suite(scoring_suite),
    "explain": Suite(explaining_suite),
    "load": Suite(loading_suite),
    "formats": Suite(formats_suite),
    "text": Suite(text_suite),
    "ticks": Suite(ticks_suite),
    "python": Suite(python_suite),
    "pipelines": Suite(pipelines_suite),
    "rules": Suite(rules_suite),
    "int8": Suite(int8_suite),
    "auto": Suite(auto_suite),
    "compression": Suite(compression_suite, by_default=False),
    "gpu-zoo": Suite(gpu_zoo_suite, by_default=False, machine=describe_gpu_machine),
    "gpu-recurrent": Suite(gpu_recurrent_suite, by_default=False, machine=describe_gpu_machine),
    "gpu-forests": Suite(gpu_forests_suite, by_default=False, machine=describe_gpu_machine),
    "gpu": Suite(gpu_suite, by_default=False, machine=describe_gpu_machine),
    "gpu-fp16": Suite(gpu_half_suite, by_default=False, machine=describe_gpu_machine),
    "gpu-resident": Suite(resident_suite, by_default=False, machine=describe_gpu_machine),
    "gpu-tables": Suite(tables_suite, by_default=False, machine=describe_gpu_machine),
    "server": Suite(server_suite),
    "decisions": Suite(decisions_suite),
    "windows": Suite(windows_suite),
    "backfill": Suite(backfill_suite),
    "console": Suite(console_suite),
    "fraud": Suite(fraud_suite),
    "advice": Suite(advice_suite),
    "server-gpu": Suite(gpu_server_suite, by_default=False, machine=describe_gpu_machine),
    "decisions-gpu": Suite(gpu_decisions_suite, by_default=False, machine=describe_gpu_machine),
}
