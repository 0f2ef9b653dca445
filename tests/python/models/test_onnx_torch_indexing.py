"""PyTorch's indexing as its two exporters write it, against PyTorch itself."""

import numpy as np
import pytest
from onnx_runs import assert_close, assert_rows_stand_alone, refusal, run

torch = pytest.importorskip("torch", reason="./run test --long installs PyTorch")
from test_onnx_exporters import arrays, exporters, seeded  # noqa: E402, F401
from torch import nn  # noqa: E402

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]
ROWS = {0: "batch"}


class Around(nn.Module):
    """A function of a layer and the inputs."""

    def __init__(self, function, layer):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, *inputs):
        return self.function(self.layer, *inputs)


def check(tael, folder, dynamo, model, sample, inputs, axes=None):
    """Exports on the sample, and runs on other inputs. With no `axes`, rows must be independent."""
    path, names = folder / "model.onnx", [f"input{at}" for at in range(len(sample))]
    each = axes or [ROWS] * len(sample)
    if dynamo:
        options = {"dynamic_shapes": (tuple(each),)}
    else:
        options = {"dynamic_axes": dict(zip(names, each, strict=True)), "opset_version": 18}
    torch.onnx.export(
        model.eval(),
        sample,
        path,
        input_names=names,
        output_names=["output"],
        dynamo=dynamo,
        **options,
    )
    feeds = arrays(dict(zip(names, inputs, strict=True)))
    actual = run(tael, path, feeds)
    assert_close(actual["output"], model(*inputs).detach().numpy(), 1e-5)
    if not axes:
        assert_rows_stand_alone(tael, path, feeds, actual)
    return path, feeds


def call(layer, *inputs):
    return layer(*inputs)


def assign_columns(layer, x):
    x = x.clone()
    x[:, 1] = x[:, 1].abs().log1p()
    x[:, 3:5] = layer(x)[:, :2]
    x[:, -1] += 1
    return x


def assign_elements(layer, x):
    y, mask = layer(x).clone(), x > 0
    y[mask] = x[mask].log()
    return y


def route_rows(layer, x):
    y, mask = torch.zeros_like(x), x[:, 0] > 0
    y[mask] = layer(x[mask])
    return y


def keep_the_top(layer, x):
    values, places = layer(x).topk(2)
    return torch.zeros_like(x).scatter(1, places, values.softmax(1))


@exporters
@pytest.mark.parametrize("function", [assign_columns, assign_elements, route_rows, keep_the_top])
def test_assignment(tael, tmp_path, function, dynamo):
    model = Around(function, nn.Linear(6, 6))
    check(tael, tmp_path, dynamo, model, (torch.randn(20, 6),), (torch.randn(9, 6),))


def last_step(layer, steps, lengths):
    return layer(steps)[torch.arange(steps.shape[0]), lengths - 1]


@exporters
def test_the_last_step_of_an_empty_history_is_not_a_neighbours(tael, tmp_path, dynamo):
    sample = torch.randn(3, 7, 3), torch.tensor([3, 7, 2])
    inputs = torch.randn(4, 7, 3), torch.tensor([2, 0, 7, 1])
    path, feeds = check(tael, tmp_path, dynamo, Around(last_step, nn.Linear(3, 4)), sample, inputs)
    assert "out of range" in refusal(tael, path, feeds | {"input1": np.array([8, 1, 1, 1])})


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(("dynamo", "padding"), [(False, None), (True, None), (True, 2)])
def test_a_bag_in_each_row(tael, tmp_path, mode, dynamo, padding):
    model = Around(call, nn.EmbeddingBag(9, 4, mode=mode, padding_idx=padding))
    ids = torch.randint(9, (7, 5))
    ids[1] = 2
    check(tael, tmp_path, dynamo, model, (torch.randint(9, (3, 5)),), (ids,))


@exporters
def test_weighted_bags_of_any_length(tael, tmp_path, dynamo):
    model = Around(
        lambda bag, ids, weights: bag(ids, None, weights), nn.EmbeddingBag(9, 4, mode="sum")
    )
    sample, inputs = ((torch.randint(9, size), torch.rand(size)) for size in [(3, 4), (5, 7)])
    path, _ = check(tael, tmp_path, dynamo, model, sample, inputs, [ROWS | {1: "length"}] * 2)
    assert "each computed alone" in tael("inspect", path).stdout


@exporters
@pytest.mark.parametrize(("mode", "with_last"), [("sum", False), ("mean", False), ("max", True)])
def test_bags_with_offsets(tael, tmp_path, mode, with_last, dynamo):
    model = Around(call, nn.EmbeddingBag(9, 4, mode=mode, include_last_offset=with_last))
    sample = torch.randint(9, (8,)), torch.tensor([0, 3, 8])
    inputs = torch.randint(9, (12,)), torch.tensor([0, 0, 4, 4, 5, 12])
    path, feeds = check(tael, tmp_path, dynamo, model, sample, inputs, [{0: "ids"}, ROWS])
    for offsets in ([0, 5, 3], [0, 2, 13], [-1, 2, 3]):
        assert "must ascend" in refusal(tael, path, feeds | {"input1": np.array(offsets)})


def unsorted(layer, steps, lengths):
    rnn = nn.utils.rnn
    outputs, (hidden, _) = layer(
        rnn.pack_padded_sequence(steps, lengths, True, enforce_sorted=False)
    )
    return torch.cat([rnn.pad_packed_sequence(outputs, True)[0].sum(1), hidden[-1], hidden[-2]], 1)


def test_packed_sequences_that_are_not_sorted(tael, tmp_path):
    model = Around(unsorted, nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True))
    sample = torch.randn(3, 7, 3), torch.tensor([3, 7, 2])
    check(
        tael, tmp_path, False, model, sample, (torch.randn(5, 7, 3), torch.tensor([2, 5, 7, 2, 1]))
    )


@pytest.mark.parametrize(
    ("kind", "dynamo"),
    [
        ("SAGEConv", False),
        ("SAGEConv", True),
        ("GCNConv", False),
        ("GCNConv", True),
        ("GATConv", False),
        ("ChebConv", False),
        ("ChebConv", True),
    ],
)
def test_graph_with_self_loops_and_a_lone_node(tael, tmp_path, kind, dynamo):
    sizes = (6, 4, 3) if kind == "ChebConv" else (6, 4)
    model = Around(call, getattr(pytest.importorskip("torch_geometric.nn"), kind)(*sizes))
    edges = torch.cat([torch.randint(8, (2, 30)), torch.tensor([[3, 3, 5]] * 2)], 1)
    sample, axes = (torch.randn(5, 6), torch.randint(5, (2, 11))), [{0: "nodes"}, {1: "edges"}]
    path, feeds = check(tael, tmp_path, dynamo, model, sample, (torch.randn(9, 6), edges), axes)
    feeds["input1"][1, 0] = 9
    assert "out of range" in refusal(tael, path, feeds)
