"""A torch.nn.Module, by way of PyTorch's own exporter to ONNX."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np

from tael._errors import InputError, ModelError
from tael._fitted.expressions import Array
from tael._native import Graph, ImportOptions, with_column_names


def tensors_of(module: Any, rows: Any) -> dict[str, Any]:
    """The arguments of `forward`, from a tensor, an array, a frame, or a tuple or dict of those."""
    import torch

    if not isinstance(rows, Mapping):
        values = rows if isinstance(rows, tuple) else (rows,)
        rows = dict(zip(inspect.signature(module.forward).parameters, values, strict=False))
        if len(rows) < len(values):
            raise InputError("pass the module's inputs as a dictionary, by their names in forward")
    weights = [each for each in module.parameters() if each.is_floating_point()]
    like = weights[0] if weights else torch.zeros(0)
    tensors = {}
    for name, value in rows.items():
        if not isinstance(value, torch.Tensor):
            value = torch.tensor(np.asarray(value, float if hasattr(value, "columns") else None))
            value = value.to(like.dtype) if value.is_floating_point() else value
        tensors[name] = value.detach().to(like.device)
    return tensors


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Turns dropout and the like off, and then leaves each layer as it was."""
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, training in modes:
            layer.training = training


def export_network(module: Any, example: Any, options: ImportOptions) -> Graph:
    import torch

    kind = type(module).__name__
    if example is None:
        raise InputError(f"a {kind} does not say what it takes: pass some rows, as example=")
    if find_spec("onnxscript") is None:
        raise ModelError("PyTorch's exporter needs another package: pip install onnxscript")
    # The exporter takes an extent of 1 for a constant.
    tensors = {
        name: torch.cat([rows, rows])[:2] for name, rows in tensors_of(module, example).items()
    }
    batch = {0: torch.export.Dim("batch")}
    try:
        with _evaluating(module):
            program = torch.onnx.export(
                module,
                kwargs=tensors,
                input_names=list(tensors),
                dynamic_shapes=dict.fromkeys(tensors, batch),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelError(f"PyTorch cannot export this {kind}: {cause}") from error
    graph = Graph.parse(program.model_proto.SerializeToString(), options)
    if hasattr(example, "columns"):
        return with_column_names(graph, [str(name) for name in example.columns])
    return graph


def network_outputs(module: Any, tensors: dict[str, Any]) -> list[Array]:
    import torch

    with _evaluating(module), torch.no_grad():
        results = module(**tensors)
    return [result.cpu().numpy() for result in torch.utils._pytree.tree_leaves(results)]
