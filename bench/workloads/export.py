"""Writes a network as an ONNX file, with the inputs to check it on and to time it on."""

import json
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.model import Feed, Model
from bench.workloads import tools
from bench.workloads.catalog import Export, Workload
from bench.workloads.network import Inputs, Network, Size, network_of

TRACED_OPSET = 17
SAMPLE_ROWS = 5
CALIBRATION_CALLS = 4

# Calls go round different inputs, as many as fit in this many elements.
POOL_ELEMENTS = 1 << 18
MOST_CALLS = 64


def _arrays(inputs: Inputs) -> Feed:
    return {name: values.numpy() for name, values in inputs.items()}


def _write_onnx(network: Network, export: Export, path: Path) -> None:
    # The example has padding, or a tracer would record that no mask is needed.
    example = network.sample(Size(3, export.length, padded=True))
    axes = {name: {0: "batch"} for name in [*example, "output"]} | network.axes
    for name in () if export.fixed else network.with_length:
        axes[name][1] = "length"
    options: dict[str, Any] = {"dynamic_axes": axes, "opset_version": TRACED_OPSET}
    if export.dynamo:
        shapes = torch.export.ShapesCollection()
        for name, values in example.items():
            shapes[values] = dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC)
        by_argument = shapes.dynamic_shapes(network.module, tuple(example.values()))
        options = {"dynamic_shapes": by_argument, "opset_version": export.opset}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.module,
            tuple(example.values()),
            None if export.dynamo else path,
            input_names=list(example),
            output_names=["output"],
            dynamo=export.dynamo,
            verbose=False,
            **options,
        )
    if export.dynamo:
        given = zip(example, program.model.graph.inputs, strict=True)
        program.rename_axes({i.shape[n]: axis for k, i in given for n, axis in axes[k].items()})
        program.save(path, external_data=False)


def _write_model(network: Network, workload: Workload, export: Export, model: Model) -> None:
    """The file appears whole or not at all, after its sample."""
    size = Size(SAMPLE_ROWS, export.length, padded=True)
    # A file that takes any length is checked on another than the exporter saw.
    checked = size if export.fixed else replace(size, length=export.length * 2 // 3 + 1)
    np.savez(model.sample_path, **_arrays(network.sample(checked, seed=2)))  # type: ignore[arg-type]
    with tempfile.TemporaryDirectory(dir=model.path.parent) as folder:
        path = Path(folder) / "exported.onnx"
        samples = [_arrays(network.sample(size, seed)) for seed in range(CALIBRATION_CALLS)]
        if export.source:
            getattr(tools, export.source)(path, samples)
        else:
            _write_onnx(network, export, path)
        if workload.tool:
            source, path = path, Path(folder) / "rewritten.onnx"
            getattr(tools, workload.tool)(source, path, samples)
        path.rename(model.path)


def _work_of_a_row(module: nn.Module, row: Inputs) -> dict[str, int]:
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


def _write_calls(network: Network, size: Size, folder: Path) -> None:
    first = network.sample(size)
    # Inputs with no batch axis cannot be laid end to end.
    room = 1 if network.axes else POOL_ELEMENTS // sum(each.numel() for each in first.values())
    others = [network.sample(size, seed) for seed in range(2, min(MOST_CALLS, room) + 1)]
    pool = [first, *(o for o in others if all(o[k].shape == first[k].shape for k in first))]
    folder.mkdir(parents=True, exist_ok=True)
    for key in first:
        np.save(folder / f"{key}.npy", np.concatenate([call[key].numpy() for call in pool]))


def make_network(workload: Workload, model: Model, batches: list[int]) -> None:
    export = workload.export
    assert export
    network = network_of(workload)
    if not model.path.exists():
        _write_model(network, workload, export, model)
    for batch in batches:
        size = Size(batch, export.length, export.padded)
        _write_calls(network, size, model.inputs_folder / str(batch))

    # This floor holds where all the work is in dense layers, and all of it must be done.
    if export.is_standard and not export.padded:
        work = _work_of_a_row(network.module, network.sample(Size(1, 0, padded=False)))
        model.inputs_folder.mkdir(exist_ok=True)
        (model.inputs_folder / "work.json").write_text(json.dumps(work))
