"""What a recipe returns, and the weights that it is then given."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from bench.model import Feed
from bench.workloads.catalog import Workload

Inputs = dict[str, Tensor]

# By name, since several libraries have classes of their own for these.
PRODUCTS = ("Linear", "Conv1d", "Conv2d", "Conv1D", "LinearEnsemble", "LinearBatchEnsemble")

CALIBRATION_ROWS = 8
CALIBRATION_LENGTH = 32


@dataclass(frozen=True)
class Size:
    rows: int
    length: int
    padded: bool


@dataclass(frozen=True)
class Network:
    module: nn.Module  # It takes the inputs in their order, and returns one tensor.
    inputs: Callable[[Size], Inputs]
    with_length: tuple[str, ...] = ()  # The inputs whose second axis is the length.
    axes: dict[str, dict[int, str]] = field(default_factory=dict)  # Where it is not the batch.

    def sample(self, size: Size, seed: int = 1) -> Inputs:
        torch.manual_seed(seed)
        return self.inputs(size)

    def in_order(self, feed: Feed) -> Feed:
        """As the module takes them."""
        return {name: feed[name] for name in self.sample(Size(1, CALIBRATION_LENGTH, False))}


class Wrapped(nn.Module):
    """Gives a library's model positional inputs and one output, by `call(model, *inputs)`."""

    def __init__(self, inner: nn.Module, call: Callable[..., Tensor]) -> None:
        super().__init__()
        self.inner = inner
        self.call = call

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.call(self.inner, *inputs)


def normal(name: str, *shape: int) -> Callable[[Size], Inputs]:
    """One input, whose rows have this shape."""
    return lambda size: {name: torch.randn(size.rows, *shape)}


def dense_layers(*widths: int, normed: bool = False) -> nn.Sequential:
    layers = nn.Sequential()
    for narrow, wide in pairwise(widths):
        layers.append(nn.Linear(narrow, wide))
        if normed:
            layers.append(nn.BatchNorm1d(wide))
        layers.append(nn.ReLU())
    return layers


@torch.no_grad()
def _spread(module: nn.Module, inputs: Inputs) -> None:
    """Makes every layer matter to the result, so that a mistake in any of them shows.

    Libraries start with tiny embeddings and with norms that do nothing, and every row then gets
    nearly the same score. Here norms get statistics, and one pass over a sample scales each
    product so that its result has a deviation of 1, as it roughly has after training.
    """
    scaled: set[nn.Module] = set()

    def rescale(layer: nn.Module, _: Any, result: Tensor) -> Tensor:
        if layer in scaled:
            return result
        scaled.add(layer)
        factor = 1 / result.square().mean().sqrt().clamp(min=1e-6)
        layer.weight *= factor
        if layer.bias is not None:
            layer.bias *= factor
        return result * factor

    def take_statistics(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        channels = inputs[0].transpose(0, 1).flatten(1)
        norm.running_var, norm.running_mean = torch.var_mean(channels, dim=1)

    hooks = []
    for layer in module.modules():
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.weight.normal_()
        elif isinstance(layer, nn.BatchNorm2d):
            hooks.append(layer.register_forward_pre_hook(take_statistics))
        elif isinstance(layer, nn.BatchNorm1d):
            layer.running_mean.normal_(0, 0.2)
            layer.running_var.uniform_(0.7, 1.4)
        if "Norm" in type(layer).__name__ and getattr(layer, "weight", None) is not None:
            layer.weight *= torch.empty_like(layer.weight).uniform_(0.7, 1.3)
        if isinstance(getattr(layer, "bias", None), Tensor) and not layer.bias.any():
            layer.bias.normal_(0, 0.02)
        if type(layer).__name__ in PRODUCTS:
            hooks.append(layer.register_forward_hook(rescale))
    module(*inputs.values())
    for hook in hooks:
        hook.remove()


def network_of(workload: Workload) -> Network:
    """The same weights every time. Only this recipe's libraries are imported."""
    export = workload.export
    assert export
    name, *arguments = export.recipe.split(":")
    module, function = name.split(".")
    recipe = getattr(importlib.import_module(f"bench.workloads.{module}"), function)
    torch.manual_seed(0)
    network: Network = recipe(*arguments)
    network.module.eval()
    if not export.is_standard:
        sample = network.sample(Size(CALIBRATION_ROWS, CALIBRATION_LENGTH, padded=False))
        _spread(network.module, sample)
    return network
