"""torchvision's residual networks. Those for one CPU thread look at small images."""

import torch
from torch import nn
from torchvision import models

from bench.workloads.network import Inputs, Network, Size


def _network(model: nn.Module, side: int) -> Network:
    # A trained block adds little to its shortcut. Random ones at full strength magnify rounding.
    for block in model.modules():
        if isinstance(block, models.resnet.BasicBlock | models.resnet.Bottleneck):
            nn.init.constant_(getattr(block, "bn3", block.bn2).weight, 0.25)

    def images(size: Size) -> Inputs:
        """Patches of colour under noise: noise alone would look the same in every row."""
        patches = nn.functional.interpolate(torch.randn(size.rows, 3, 2, 2), size=side)
        return {"image": patches + torch.randn_like(patches) / 2}

    return Network(model, images)


def resnet18() -> Network:
    return _network(models.resnet18(num_classes=10), 64)


def resnet50() -> Network:
    return _network(models.resnet50(num_classes=10), 64)


def resnet50_224() -> Network:
    return _network(models.resnet50(), 224)
