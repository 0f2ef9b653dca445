"""Networks for rows of numbers and categories. A recipe imports its own library, and no other."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from bench.workloads.network import Inputs, Network, Size, Wrapped, dense_layers, normal

NUMBERS, FIELDS, CATEGORIES, EMBEDDING = 13, 12, 1000, 16
HISTORY, BAG = 30, 5
DLRM_FIELDS = 26


def _mixed(*ids_shape: int) -> Callable[[Size], Inputs]:
    return lambda size: {
        "numbers": torch.randn(size.rows, NUMBERS),
        "ids": torch.randint(CATEGORIES, (size.rows, *ids_shape)),
    }


def ft_transformer() -> Network:
    from rtdl_revisiting_models import FTTransformer

    settings = FTTransformer.get_default_kwargs(n_blocks=2) | {"d_block": 64}
    model = FTTransformer(
        n_cont_features=NUMBERS, cat_cardinalities=[CATEGORIES] * FIELDS, d_out=1, **settings
    )
    return Network(model, _mixed(FIELDS))


def _rechub_features() -> tuple[list[Any], list[Any]]:
    from torch_rechub.basic.features import DenseFeature, SparseFeature

    sparse = [SparseFeature(f"id{n}", CATEGORIES, EMBEDDING) for n in range(FIELDS)]
    return sparse, [DenseFeature(f"number{n}") for n in range(NUMBERS)]


def _by_column(model: nn.Module, numbers: Tensor, ids: Tensor) -> Tensor:
    """Torch-RecHub takes each column by its name."""
    columns = {f"number{n}": numbers[:, n] for n in range(NUMBERS)}
    return model(columns | {f"id{n}": ids[:, n] for n in range(FIELDS)})


def autoint() -> Network:
    from torch_rechub.models.ranking import AutoInt

    model = AutoInt(*_rechub_features(), mlp_params={"dims": [128, 64]})
    return Network(Wrapped(model, _by_column), _mixed(FIELDS))


class XDeepFm(nn.Module):
    """The sum of a linear model, a compressed interaction network and a deep one."""

    def __init__(self) -> None:
        from torch_rechub.basic.layers import CIN, LR, MLP, EmbeddingLayer

        super().__init__()
        self.sparse, self.dense = _rechub_features()
        width = FIELDS * EMBEDDING + NUMBERS
        self.embedding = EmbeddingLayer(self.sparse)
        self.linear = LR(width)
        self.interactions = CIN(FIELDS, [64, 64])
        self.deep = MLP(width, dims=[256, 128])

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        fields = self.embedding({f"id{n}": ids[:, n] for n in range(FIELDS)}, self.sparse)
        flat = torch.cat([fields.flatten(1), numbers], dim=1)
        return (self.linear(flat) + self.interactions(fields) + self.deep(flat)).sigmoid()


def xdeepfm() -> Network:
    return Network(XDeepFm(), _mixed(FIELDS))


def din() -> Network:
    from torch_rechub.basic.features import SequenceFeature, SparseFeature
    from torch_rechub.models.ranking import DIN

    user, item = (SparseFeature(name, CATEGORIES, EMBEDDING) for name in ("user", "item"))
    history = SequenceFeature("history", CATEGORIES, EMBEDDING, "concat", shared_with="item")
    model = DIN([user], [history], [item], {"dims": [128, 64]}, {"dims": [64, 32]})

    def inputs(size: Size) -> Inputs:
        shapes = {"user": (), "item": (), "history": (HISTORY,)}
        return {name: torch.randint(CATEGORIES, (size.rows, *s)) for name, s in shapes.items()}

    def call(model: nn.Module, user: Tensor, item: Tensor, history: Tensor) -> Tensor:
        return model({"user": user, "item": item, "history": history})

    return Network(Wrapped(model, call), inputs)


def mmoe() -> Network:
    from torch_rechub.models.multi_task import MMOE

    sparse, dense = _rechub_features()
    tasks = ["classification"] * 2
    model = MMOE(sparse + dense, tasks, 6, {"dims": [128, 64]}, [{"dims": [32]}] * 2)
    return Network(Wrapped(model, _by_column), _mixed(FIELDS))


def autoencoder() -> Network:
    """Its score is the error of its reconstruction."""
    layers = dense_layers(96, 256, 128, 32, 128, 256).append(nn.Linear(256, 96))
    module = Wrapped(layers, lambda model, x: (model(x) - x).square().mean(dim=1, keepdim=True))
    return Network(module, normal("features", 96))


def tabnet() -> Network:
    from pytorch_tabnet.tab_network import GBN, TabNet

    model = TabNet(40, 2, n_d=16, n_a=16, n_steps=3, group_attention_matrix=torch.eye(40))
    # A ghost batch norm counts the rows in Python, which no exporter can follow. Out of training it
    # is the ordinary one that it holds.
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, GBN):
                setattr(parent, name, child.bn)
    return Network(Wrapped(model, lambda model, x: model(x)[0]), normal("features", 40))


def tabm() -> Network:
    from tabm import TabM

    model = TabM.make(n_num_features=40, d_out=1, k=16, n_blocks=2, d_block=128)
    # Its own forward starts by stacking columns, for which the tracing exporter has no operator.
    layers = nn.Sequential(model.ensemble_view, model.backbone, model.output)
    return Network(Wrapped(layers, lambda model, x: model(x).mean(dim=1)), normal("features", 40))


class Dlrm(nn.Module):
    """The dot products of every pair of fields, the numbers being one more field."""

    def __init__(self, tables: list[nn.Module], width: int, top: tuple[int, ...]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(tables)
        self.bottom = dense_layers(NUMBERS, 4 * width, 2 * width, width)
        self.pairs = nn.Buffer(torch.tril_indices(len(tables) + 1, len(tables) + 1, offset=-1))
        self.top = dense_layers(width + self.pairs.size(1), *top).append(nn.Linear(top[-1], 1))

    def forward(self, numbers: Tensor, ids: Tensor) -> Tensor:
        dense = self.bottom(numbers)
        fields = torch.stack([dense, *(t(ids[:, n]) for n, t in enumerate(self.tables))], dim=1)
        dots = fields @ fields.transpose(1, 2)
        return self.top(torch.cat([dense, dots[:, self.pairs[0], self.pairs[1]]], 1)).sigmoid()


def dlrm_bags() -> Network:
    modes = ["sum", "mean"] * 4
    bags = [nn.EmbeddingBag(CATEGORIES, EMBEDDING, mode=mode) for mode in modes]
    return Network(Dlrm(bags, EMBEDDING, (128, 64)), _mixed(len(bags), BAG))


def dlrm() -> Network:
    tables = [nn.Embedding(CATEGORIES, 64) for _ in range(DLRM_FIELDS)]
    return Network(Dlrm(tables, 64, (512, 256)), _mixed(DLRM_FIELDS))
