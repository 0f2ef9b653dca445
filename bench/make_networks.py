"""Exports the networks and their inputs, through the reference folder's networks.py."""

import json
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.model import Model

# Calls go round different inputs, as many as fit in this many elements.
POOL_ELEMENTS = 1 << 18
MOST_CALLS = 64


class OddLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(50, 70, batch_first=True)
        self.head = nn.Linear(70, 3)

    def forward(self, window: Tensor) -> Any:
        return self.head(self.lstm(window)[0][:, -1])


def add_variants(networks: ModuleType) -> None:
    recipes = {
        "mlp-odd": (
            lambda: nn.Sequential(networks.tower(93, 201, 77, 33), nn.Linear(33, 1), nn.Sigmoid()),
            lambda rows: {"features": torch.randn(rows, 93)},
        ),
        "lstm-odd": (OddLstm, lambda rows: {"window": torch.randn(rows, 37, 50)}),
        "encoder-odd": (
            lambda: networks.Encoder(3_000, 192, 3, 5),
            lambda rows: networks.texts(rows, 3_000),
        ),
    }
    for name, (build, inputs) in recipes.items():
        networks.WORKLOADS[name] = networks.Workload(build, inputs, ())


def _work_of_a_row(module: nn.Module, row: dict[str, Tensor]) -> dict[str, int]:
    """The arithmetic of the matrix products, and the bytes of their weights."""
    work = {"operations": 0, "weight_bytes": 0}

    def count(layer: nn.Module, inputs: tuple[Tensor, ...], _: Any) -> None:
        weights = sum(each.numel() for each in layer.parameters() if each.dim() == 2)
        work["operations"] += 2 * weights * (inputs[0].numel() // inputs[0].shape[-1])
        work["weight_bytes"] += 4 * weights

    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.LSTM):
            layer.register_forward_hook(count)
    with torch.no_grad():
        module(*row.values())
    return work


def make_network(networks: ModuleType, model: Model, batches: list[int]) -> None:
    name = model.path.stem
    workload = networks.WORKLOADS[name]
    if not model.path.exists():
        networks.export(name, model.path.parent)
    folder = model.path.with_name(f"{name}_inputs")
    folder.mkdir(exist_ok=True)

    # An encoder has no such floor: padding, and most of its last layer, need not be computed.
    row = workload.sample(1)
    if "input_ids" not in row:
        (folder / "work.json").write_text(json.dumps(_work_of_a_row(workload.model(), row)))

    for batch in batches:
        first = workload.sample(batch)
        calls = min(MOST_CALLS, POOL_ELEMENTS // sum(each.numel() for each in first.values()))
        others = [workload.sample(batch, seed) for seed in range(2, calls + 1)]
        pool = [first, *(o for o in others if all(o[k].shape == first[k].shape for k in first))]
        (folder / str(batch)).mkdir(exist_ok=True)
        for key in first:
            rows = np.concatenate([call[key].numpy() for call in pool])
            np.save(folder / str(batch) / f"{key}.npy", rows)
