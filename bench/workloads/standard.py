"""The standard networks: one for each job that Tael is meant for, and some of awkward sizes."""

import torch
from torch import Tensor, nn

from bench.workloads.network import Inputs, Network, Size, dense_layers, normal

FIELDS, FIELD_ROWS, EMBEDDING, DENSE = 26, 100_000, 16, 460
NEAR, FAR, NODE_FEATURES = 20, 9, 64
HEAD_WIDTH = 64


def _scorer(*widths: int) -> Network:
    layers = dense_layers(*widths, normed=True).extend([nn.Linear(widths[-1], 1), nn.Sigmoid()])
    return Network(layers, normal("features", widths[0]))


def mlp() -> Network:
    return _scorer(128, 256, 128, 64)


def mlp_odd() -> Network:
    return _scorer(93, 201, 77, 33)


class DeepAndCross(nn.Module):
    """Three cross layers beside a deep tower. All fields share one table, each from its offset."""

    def __init__(self) -> None:
        super().__init__()
        width = DENSE + FIELDS * EMBEDDING
        self.table = nn.Embedding(FIELDS * FIELD_ROWS, EMBEDDING)
        self.first_rows = nn.Buffer(torch.arange(0, FIELDS * FIELD_ROWS, FIELD_ROWS))
        self.crosses = nn.ModuleList([nn.Linear(width, width) for _ in range(3)])
        self.tower = dense_layers(width, 1024, 512, 256, normed=True)
        self.score = nn.Sequential(nn.Linear(width + 256, 1), nn.Sigmoid())

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        embedded = self.table(ids + self.first_rows)
        features = torch.cat([dense, embedded.flatten(1)], dim=1)
        x = features
        for cross in self.crosses:
            x = features * cross(x) + x
        return self.score(torch.cat([x, self.tower(features)], dim=1))


def dcn() -> Network:
    def inputs(size: Size) -> Inputs:
        ids = torch.randint(FIELD_ROWS, (size.rows, FIELDS))
        return {"dense": torch.randn(size.rows, DENSE), "ids": ids}

    return Network(DeepAndCross(), inputs)


def _with_neighbours(own: Tensor, neighbours: Tensor, present: Tensor) -> Tensor:
    """A node's features, then the mean of those of the neighbours that it has."""
    total = (neighbours * present).sum(dim=-2)
    return torch.cat([own, total / present.sum(dim=-2).clamp(min=1)], dim=-1)


class SampledSage(nn.Module):
    """GraphSAGE on a sample: the seed and 19 neighbours, then 9 neighbours of each of those."""

    def __init__(self) -> None:
        super().__init__()
        self.outer = dense_layers(2 * NODE_FEATURES, 128)
        self.inner = dense_layers(256, 128).extend([nn.Linear(128, 1), nn.Sigmoid()])

    def forward(self, nodes: Tensor, mask: Tensor) -> Tensor:
        present = mask[..., None]
        far = nodes[:, NEAR:].reshape(-1, NEAR, FAR, NODE_FEATURES)
        far_present = present[:, NEAR:].reshape(-1, NEAR, FAR, 1)
        near = self.outer(_with_neighbours(nodes[:, :NEAR], far, far_present))
        return self.inner(_with_neighbours(near[:, 0], near[:, 1:], present[:, 1:NEAR]))


def sage() -> Network:
    def inputs(size: Size) -> Inputs:
        slots = (size.rows, NEAR * (1 + FAR))
        mask = torch.full(slots, 0.7).bernoulli()
        return {"nodes": torch.randn(*slots, NODE_FEATURES), "mask": mask}

    return Network(SampledSage(), inputs)


class LastStep(nn.Module):
    """Recurrent layers, and a head on their last step."""

    def __init__(self, recurrent: nn.RNNBase, outputs: int) -> None:
        super().__init__()
        self.recurrent = recurrent
        self.head = nn.Linear(recurrent.hidden_size, outputs)

    def forward(self, window: Tensor) -> Tensor:
        steps, _ = self.recurrent(window)
        return self.head(steps[:, -1])


def lstm() -> Network:
    return Network(LastStep(nn.LSTM(128, 96, 2, batch_first=True), 1), normal("window", 64, 128))


def lstm_odd() -> Network:
    return Network(LastStep(nn.LSTM(50, 70, batch_first=True), 3), normal("window", 37, 50))


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.split = (3, heads, width // heads)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)

    def forward(self, x: Tensor, keys: Tensor | None = None) -> Tensor:
        """Each position sees the `keys` that are true or, without them, those up to itself."""
        heads = self.project(x).unflatten(2, self.split).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(
            *heads.unbind(), attn_mask=keys, is_causal=keys is None
        )
        return self.merge(mixed.transpose(1, 2).flatten(2))


def feed_forward(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


class EncoderLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = SelfAttention(width, width // HEAD_WIDTH)
        self.feed_forward = feed_forward(width)
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def forward(self, x: Tensor, keys: Tensor) -> Tensor:
        x = self.norms[0](x + self.attention(x, keys))
        return self.norms[1](x + self.feed_forward(x))


class TextClassifier(nn.Module):
    """The layers of BERT, with the classes' probabilities taken from the first token."""

    def __init__(self, words: int, width: int, depth: int, classes: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.places = nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList([EncoderLayer(width) for _ in range(depth)])
        self.classify = nn.Sequential(nn.Linear(width, classes), nn.Softmax(dim=-1))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(self.words(ids) + self.places.weight[: ids.size(1)])
        keys = mask.bool()[:, None, None]
        for layer in self.layers:
            x = layer(x, keys)
        return self.classify(x[:, 0])


def token_inputs(words: int, lengths: Tensor, width: int) -> Inputs:
    """Texts of these lengths, padded with the id 0."""
    mask = (torch.arange(width) < lengths[:, None]).long()
    return {"input_ids": mask * torch.randint(1, words, mask.shape), "attention_mask": mask}


def _classifier(words: int, width: int, depth: int, classes: int) -> Network:
    def messages(size: Size) -> Inputs:
        """A fifth have 4 to 9 tokens, and a fifth 51 to 200. One alone has 32."""
        bands = torch.tensor([(4, 10), (10, 51), (10, 51), (10, 51), (51, 201)])
        low, high = bands[torch.randint(len(bands), (size.rows,))].T
        lengths = low + (torch.rand(size.rows) * (high - low)).long()
        if size.rows == 1 or not size.padded:
            lengths.fill_(32)
        return token_inputs(words, lengths, int(lengths.max()))

    module = TextClassifier(words, width, depth, classes)
    return Network(module, messages, ("input_ids", "attention_mask"))


def advisor() -> Network:
    return _classifier(2_000, 384, 6, 8)


def bert() -> Network:
    return _classifier(30_522, 768, 12, 77)


def encoder_odd() -> Network:
    return _classifier(3_000, 192, 3, 5)
