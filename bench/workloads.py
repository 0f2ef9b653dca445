"""What is timed, at which batch sizes, and how far ahead Tael means to be."""

import importlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from bench.model import BenchError, Model


@dataclass(frozen=True)
class Workload:
    file: str
    about: str
    targets: dict[int, float]  # By batch: the fastest peer's time over Tael's.
    is_forest: bool = False

    @property
    def name(self) -> str:
        return Path(self.file).stem


def _by_name(*workloads: Workload) -> dict[str, Workload]:
    return {workload.name: workload for workload in workloads}


STANDARD = _by_name(
    Workload("xgb.json", "500 trees of depth 6, 23 features", {1: 6, 64: 10, 4096: 10}, True),
    Workload("lgb.txt", "500 trees of depth 8, 128 features", {1: 12, 64: 15, 4096: 20}, True),
    Workload("mlp.onnx", "128-256-128-64-1", {1: 2, 64: 1.7, 4096: 2}),
    Workload("dcn.onnx", "deep and cross, 486 features", {1: 1.1, 64: 1.3, 4096: 1.3}),
    Workload("sage.onnx", "GraphSAGE, 200 x 64", {1: 2, 16: 2, 256: 1.5}),
    Workload("lstm.onnx", "2 x 96 units, 64 steps", {1: 1.5, 64: 1.3}),
    Workload("advisor.onnx", "encoder, 12 M parameters", {1: 1.3, 32: 4}),
    Workload("bert.onnx", "BERT-base", {1: 1.2, 32: 4}),
)

# Other sizes and shapes, on which Tael must still be ahead.
_AHEAD = {1: 1.0, 8: 1.0, 1000: 1.0}
VARIANTS = _by_name(
    Workload("xgb-odd.json", "333 trees of depth 5, 37 features", _AHEAD, True),
    Workload("xgb-deep.json", "200 trees of depth 12", _AHEAD, True),
    Workload("xgb-classes.json", "5 classes, 100 rounds of depth 6", _AHEAD, True),
    Workload("lgb-ragged.txt", "300 leaf-wise trees of 31 leaves", _AHEAD, True),
    Workload("lgb-categories.txt", "300 trees, 8 features of 3 to 2,000 categories", _AHEAD, True),
    Workload("random-forest.onnx", "scikit-learn, 100 trees grown in full", _AHEAD, True),
    Workload("mlp-odd.onnx", "93-201-77-33-1", {1: 1, 50: 1}),
    Workload("lstm-odd.onnx", "70 units, 37 steps of 50 features", {1: 1, 21: 1}),
    Workload("encoder-odd.onnx", "3 layers of width 192", {1: 1, 7: 1}),
)

# Against the engines that compile or convert a forest for speed.
SPECIALIST_TARGET = 2.0


@dataclass(frozen=True)
class Store:
    """Finds models in `folder`, and makes those that are missing."""

    folder: Path
    shared: Path

    def model(self, workload: Workload, batches: list[int]) -> Model:
        model = Model(self.folder / workload.file, workload.is_forest)
        if model.path.exists() and all(_has_inputs(model, batch) for batch in batches):
            return model
        print(f"Making {workload.name} in {self.folder}", file=sys.stderr)
        self.folder.mkdir(parents=True, exist_ok=True)
        # Imported here, so that only the libraries for this model need be installed.
        if not workload.is_forest:
            from bench.make_networks import make_network

            make_network(self.networks(), model, batches)
        elif workload.name in STANDARD:
            subprocess.run([sys.executable, self._script("forests.py"), self.folder], check=True)
        else:
            from bench.make_forests import make_forest

            make_forest(model)
        return model

    def networks(self) -> ModuleType:
        """The reference folder's networks.py, with the other shapes added."""
        from bench.make_networks import add_variants

        sys.path.insert(0, str(self._script("networks.py").parent))
        sys.dont_write_bytecode = True
        networks = importlib.import_module("networks")
        add_variants(networks)
        return networks

    def _script(self, name: str) -> Path:
        path = self.shared / "workloads" / name
        if not path.exists():
            raise BenchError(
                f"{path} is missing. Set TAEL_SHARED to the reference folder, "
                "or give --models a folder that holds the models already"
            )
        return path


def _has_inputs(model: Model, batch: int) -> bool:
    files = model.input_files(batch)
    return bool(files) and all(path.exists() for path in files.values())
