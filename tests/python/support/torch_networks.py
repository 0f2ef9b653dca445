"""Small networks of the kinds that banks deploy, each with a maker of inputs."""

import torch
from torch import nn
from torch.nn import functional


def disturb(model, weight_scale=1.0):
    """Gives every norm random statistics: the initial ones are an identity, which hides errors."""
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.running_mean.normal_(0, 0.5)
                module.running_var.uniform_(0.5, 2)
            if isinstance(module, nn.BatchNorm1d | nn.LayerNorm | nn.GroupNorm):
                module.weight.uniform_(0.5, 1.5)
                module.bias.normal_(0, 0.3)
            if isinstance(module, nn.Linear):
                module.weight *= weight_scale
    return model.eval()


def features(rows, _length):
    return {"x": torch.randn(rows, 12)}


def tabular(rows, _length):
    return {"dense": torch.randn(rows, 6), "ids": torch.randint(50, (rows, 4))}


def sequence(rows, length):
    return {"steps": torch.randn(rows, length, 8)}


def ragged(rows, length):
    lengths = torch.randint(1, length + 1, (rows,))
    lengths[0] = length
    return sequence(rows, length) | {"lengths": lengths}


def tokens(rows, length, vocabulary=100):
    """The first row is whole; the rest are padded on the right, on the left or in the middle."""
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[1::3, length // 2 :] = 0
    mask[2::3, : length // 3] = 0
    mask[3::3, 2 : length // 2 + 1] = 0
    return {"input_ids": torch.randint(3, vocabulary, mask.shape) * mask, "attention_mask": mask}


def subgraph(rows, _length):
    return {"nodes": torch.randn(rows, 13, 8), "present": (torch.rand(rows, 13) < 0.7).float()}


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        activations = [nn.GELU(), nn.SiLU(), nn.ELU(), nn.LeakyReLU(), nn.PReLU(16), nn.Softplus()]
        activations += [nn.Mish(), nn.SELU(), nn.Hardswish(), nn.ReLU6(), nn.GELU("tanh")]
        layers = [nn.BatchNorm1d(12), nn.Linear(12, 16), nn.Dropout()]
        for index, activation in enumerate(activations):
            norm = nn.LayerNorm(16) if index % 2 else nn.BatchNorm1d(16)
            layers += [nn.Linear(16, 16), norm, activation]
        self.layers = nn.Sequential(*layers, nn.Linear(16, 3), nn.LogSoftmax(1))

    def forward(self, x):
        return self.layers(x.view(x.size(0), -1).nan_to_num().clamp(-2, 2))


class WideAndDeep(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(50, 5) for _ in range(4))
        self.wide = nn.Linear(50, 1)
        self.deep = nn.Sequential(nn.Linear(26, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, dense, ids):
        found = [table(ids[:, index]) for index, table in enumerate(self.tables)]
        wide = self.wide(functional.one_hot((ids[:, 0] * 7 + ids[:, 1]) % 50, 50).float())
        return (wide + self.deep(torch.cat([dense, *found], -1))).sigmoid().squeeze(-1)


class FactorisationMachine(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Embedding(50, 1)
        self.factors = nn.Embedding(50, 5)

    def forward(self, dense, ids):
        factors = self.factors(ids)
        second = 0.5 * (factors.sum(1) ** 2 - (factors**2).sum(1)).sum(1, keepdim=True)
        dots = torch.bmm(factors, factors.transpose(1, 2))
        pairs = dots[:, [0, 0, 0, 1, 1, 2], [1, 2, 3, 2, 3, 3]].mean(1, keepdim=True)
        return self.first(ids).sum(1) + second + pairs + dense.norm(dim=1, keepdim=True)


class DeepAndCross(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(200, 3)
        self.weights = nn.Parameter(torch.randn(2, 18) / 8)
        self.head = nn.Linear(18, 2)

    def forward(self, dense, ids):
        found = self.table(ids + torch.arange(4) * 50)
        first = crossed = torch.cat([dense, found.reshape(ids.shape[0], -1)], 1)
        for weight in self.weights:
            crossed = first * torch.einsum("bi,i->b", crossed, weight).unsqueeze(1) + crossed
        return self.head(crossed).softmax(1)


class GraphSage(nn.Module):
    def __init__(self):
        super().__init__()
        self.near = nn.Linear(16, 8)
        self.seed = nn.Linear(16, 4)

    def forward(self, nodes, present):
        far, seen = nodes[:, 4:].reshape(-1, 3, 3, 8), present[:, 4:].reshape(-1, 3, 3, 1)
        pooled = far.masked_fill(seen == 0, -4).amax(2)
        near = self.near(torch.cat([nodes[:, 1:4], pooled], -1)).relu() * present[:, 1:4, None]
        mean = near.sum(1) / present[:, 1:4].sum(1, keepdim=True).clamp(min=1)
        return functional.normalize(self.seed(torch.cat([nodes[:, 0], mean], 1)))


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.layers = kind(8, 6, num_layers=2, batch_first=True, **options)

    def forward(self, steps):
        outputs, state = self.layers(steps)
        hidden = state[0].reshape(-1, steps.shape[0], 6) if isinstance(state, tuple) else state
        return torch.cat([outputs[:, -1], outputs.mean(1), hidden[-1], hidden[0]], 1)


class PackedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.LSTM(8, 6, batch_first=True, bidirectional=True)

    def forward(self, steps, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(steps, lengths, batch_first=True)
        outputs, (hidden, _) = self.layer(packed)
        padded, _ = nn.utils.rnn.pad_packed_sequence(outputs, batch_first=True)
        return torch.cat([padded.sum(1), hidden[0], hidden[1]], 1)


class LastRealStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 6)

    def forward(self, steps, lengths):
        outputs = self.layer(steps)
        last = (lengths - 1)[:, None, None].expand(-1, 1, 6)
        real = torch.arange(steps.shape[1])[None, :, None] < lengths[:, None, None]
        return outputs.gather(1, last).squeeze(1) + (outputs * real).sum(1)


class IndexedByRow(nn.Module):
    def forward(self, steps, lengths):
        return steps[torch.arange(steps.shape[0]), lengths - 1]


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        self.causal = nn.Conv1d(8, 12, 3, padding=4, dilation=2)
        self.rest = nn.Sequential(
            nn.BatchNorm1d(12),
            nn.ReLU(),
            nn.Conv1d(12, 12, 3, padding="same", groups=12),
            nn.MaxPool1d(2),
            nn.Conv1d(12, 8, 3, stride=2, padding=1, groups=2, padding_mode="replicate"),
            nn.GroupNorm(2, 8),
            nn.AvgPool1d(3, 1, 1),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
        )

    def forward(self, steps):
        return self.rest(self.causal(steps.transpose(1, 2))[:, :, :-4])


class TransformerEncoder(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.tokens = nn.Embedding(100, 16)
        self.positions = nn.Embedding(40, 16)
        layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True, **options)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, input_ids, attention_mask):
        x = self.tokens(input_ids) + self.positions(torch.arange(input_ids.shape[1]))
        x = self.encoder(x, src_key_padding_mask=attention_mask == 0)
        return (x * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)


class Pooled(nn.Module):
    """A Hugging Face encoder, with its real tokens averaged as sentence encoders do."""

    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids, attention_mask):
        x = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return (x * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)


def small_encoder(kind, attention):
    import transformers

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 32}
    config = transformers.AutoConfig.for_model(kind, vocab_size=100, initializer_range=0.3, **sizes)
    return Pooled(transformers.AutoModel.from_config(config, attn_implementation=attention))


NETWORKS = {
    "mlp": (Mlp, features),
    "wide_and_deep": (WideAndDeep, tabular),
    "factorisation_machine": (FactorisationMachine, tabular),
    "deep_and_cross": (DeepAndCross, tabular),
    "graph_sage": (GraphSage, subgraph),
    "lstm": (lambda: Recurrent(nn.LSTM), sequence),
    "lstm_both_ways": (lambda: Recurrent(nn.LSTM, bidirectional=True), sequence),
    "gru": (lambda: Recurrent(nn.GRU), sequence),
    "gru_both_ways": (lambda: Recurrent(nn.GRU, bidirectional=True, bias=False), sequence),
    "last_real_step": (LastRealStep, ragged),
    "convolutions": (Convolutions, sequence),
    "encoder": (TransformerEncoder, tokens),
    "encoder_norm_first": (lambda: TransformerEncoder(norm_first=True, activation="gelu"), tokens),
    "bert": (lambda: small_encoder("bert", "sdpa"), tokens),
    "bert_eager": (lambda: small_encoder("bert", "eager"), tokens),
    "distilbert": (lambda: small_encoder("distilbert", "sdpa"), tokens),
    "roberta": (lambda: small_encoder("roberta", "sdpa"), tokens),
}
