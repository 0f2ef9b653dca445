"""The folder in which the benchmark keeps its models."""

import sys
from dataclasses import dataclass
from pathlib import Path

from bench.model import Model
from bench.workloads.catalog import Workload


@dataclass(frozen=True)
class Store:
    """Finds models in `folder`, and makes those that are missing."""

    folder: Path

    def model(self, workload: Workload, batches: list[int]) -> Model:
        model = Model(self.folder / workload.file, workload.is_forest)
        if model.path.exists() and all(_has_inputs(model, batch) for batch in batches):
            return model
        print(f"Making {workload.name} in {self.folder}", file=sys.stderr)
        self.folder.mkdir(parents=True, exist_ok=True)
        # Imported here, so that only the libraries for this model need be installed.
        if workload.is_forest:
            from bench.workloads.forests import make_forest

            make_forest(model)
        else:
            from bench.workloads.export import make_network

            make_network(workload, model, batches)
        return model


def _has_inputs(model: Model, batch: int) -> bool:
    files = model.input_files(batch)
    return bool(files) and all(path.exists() for path in files.values())
