"""PyTorch Geometric's layers. A row is a small graph, and a batch is those graphs side by side."""

import torch
from torch import nn
from torch_geometric.nn import models

from bench.workloads.network import Inputs, Network, Size

NODES, EDGES, FEATURES = 40, 160, 32
SIZES = {"in_channels": FEATURES, "hidden_channels": 64, "num_layers": 2, "out_channels": 2}


def _graphs(size: Size) -> Inputs:
    first_nodes = torch.arange(size.rows).repeat_interleave(EDGES) * NODES
    edges = first_nodes + torch.randint(NODES, (2, size.rows * EDGES))
    return {"x": torch.randn(size.rows * NODES, FEATURES), "edge_index": edges}


def of_graphs(model: nn.Module) -> Network:
    axes = {"x": {0: "nodes"}, "edge_index": {1: "edges"}, "output": {0: "nodes"}}
    return Network(model, _graphs, axes=axes)


def sage() -> Network:
    return of_graphs(models.GraphSAGE(**SIZES))


def gcn() -> Network:
    return of_graphs(models.GCN(**SIZES))


def gat() -> Network:
    return of_graphs(models.GAT(**SIZES, heads=4))
