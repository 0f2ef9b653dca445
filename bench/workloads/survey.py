"""Small networks of many more kinds than the zoo's, which look for gaps in the general path.

A recipe that serves a whole library takes the name of the model in it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from bench.workloads.network import Inputs, Network, Size, Wrapped, normal

WORDS, WIDTH, HEADS = 500, 64, 4
FEATURES, FIELDS, CATEGORIES, EMBEDDING, HISTORY = 12, 8, 200, 16, 20
TEXT = ("input_ids", "attention_mask")


def _tiny(kind: str, **more: Any) -> Any:
    """The library's configuration for a kind of model, with whichever of our sizes it has."""
    import transformers

    inner = ("intermediate_size", "hidden_dim", "d_ff", "n_inner", "ffn_dim", "encoder_ffn_dim")
    depths = ("num_hidden_layers", "encoder_layers", "decoder_layers", "num_decoder_layers")
    sizes = {
        **dict.fromkeys(("hidden_size", "word_embed_proj_dim"), WIDTH),
        **dict.fromkeys((*inner, "decoder_ffn_dim"), 2 * WIDTH),
        **dict.fromkeys(depths, 2),
        **dict.fromkeys(("num_attention_heads", "decoder_attention_heads"), HEADS),
        **dict.fromkeys(("head_dim", "d_kv"), WIDTH // HEADS),
        **dict.fromkeys(("intra_bottleneck_size", "true_hidden_size"), 32),
        "embedding_size": 32 if kind in ("albert", "electra", "mobilebert") else WIDTH,
        **{"vocab_size": WORDS, "num_key_value_heads": 2, "rotary_dim": 8},
        **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "use_cache": False},
        "max_position_embeddings": 128,
    }
    usual = transformers.AutoConfig.for_model(kind)
    names = usual.attribute_map
    ours = {names.get(name, name): size for name, size in sizes.items()}
    return type(usual)(**{k: v for k, v in ours.items() if k in usual.to_dict()} | more)


def _text(maker: str, kind: str, call: Callable[[Any, Tensor], Tensor], **more: Any) -> Network:
    import transformers

    from bench.workloads.text import texts

    model = getattr(transformers, maker).from_config(_tiny(kind, **more))
    module = Wrapped(model, lambda m, ids, mask: call(m(input_ids=ids, attention_mask=mask), mask))
    return Network(module, texts(WORDS), TEXT)


def classifier(kind: str) -> Network:
    return _text("AutoModelForSequenceClassification", kind, lambda y, _: y.logits, num_labels=5)


def tagger(kind: str) -> Network:
    return _text("AutoModelForTokenClassification", kind, lambda y, _: y.logits, num_labels=5)


def _mean_of_tokens(result: Any, mask: Tensor) -> Tensor:
    """As sentence-transformers pools."""
    weights = mask.unsqueeze(-1).expand(result.last_hidden_state.size()).float()
    mean = (result.last_hidden_state * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
    return nn.functional.normalize(mean)


def embedder(kind: str) -> Network:
    maker = "AutoModelForTextEncoding" if kind == "t5" else "AutoModel"
    return _text(maker, kind, _mean_of_tokens)


def _images(side: int) -> Callable[[Size], Inputs]:
    def images(size: Size) -> Inputs:
        patches = nn.functional.interpolate(torch.randn(size.rows, 3, 2, 2), size=side)
        return {"image": patches + torch.randn_like(patches) / 2}

    return images


def vision_transformer(kind: str) -> Network:
    import transformers

    sizes: dict[str, Any] = {"image_size": 32, "patch_size": 8, "num_labels": 5}
    if kind == "swin":
        stages = {"depths": [2, 2], "num_heads": [2, 4], "embed_dim": 32, "window_size": 4}
        config = transformers.SwinConfig(**sizes | stages | {"patch_size": 2})
    else:
        config = _tiny(kind, **sizes)
    model = transformers.AutoModelForImageClassification.from_config(config)
    return Network(Wrapped(model, lambda m, x: m(x).logits), _images(32))


def torchvision_model(kind: str) -> Network:
    from torchvision import models

    stage, block = models.convnext.CNBlockConfig, models.efficientnet.MBConvConfig
    blocks = [block(1, 3, 1, 16, 16, 1), block(6, 3, 2, 16, 24, 2), block(6, 5, 2, 24, 40, 2)]
    # The first stages of the small MobileNetV3. With random weights, all eleven magnify rounding.
    inverted = [
        models.mobilenetv3.InvertedResidualConfig(*sizes, dilation=1, width_mult=1)
        for sizes in [
            (16, 3, 16, 16, True, "RE", 2),
            (16, 3, 72, 24, False, "RE", 2),
            (24, 3, 88, 24, False, "RE", 1),
            (24, 5, 96, 40, True, "HS", 2),
            (40, 5, 240, 40, True, "HS", 1),
        ]
    ]
    makers: dict[str, Callable[..., nn.Module]] = {
        "mobilenet": lambda **k: models.MobileNetV3(inverted, last_channel=128, **k),
        "convnext": lambda **k: models.ConvNeXt(
            [stage(32, 64, 2), stage(64, None, 2)], layer_scale=0.3, **k
        ),
        "densenet": lambda **k: models.DenseNet(12, (3, 3), 24, **k),
        "efficientnet": lambda **k: models.EfficientNet(blocks, dropout=0, **k),
        "squeezenet": models.squeezenet1_1,
        "shufflenet": lambda **k: models.ShuffleNetV2([2, 2, 2], [24, 48, 96, 192, 256], **k),
        "regnet": lambda **k: models.RegNet(
            models.regnet.BlockParams([1, 2], [32, 64], [8, 8], [1.0, 1.0], [2, 2], 0.25), **k
        ),
    }
    return Network(makers[kind](num_classes=10), _images(64))


def whisper() -> Network:
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    model = WhisperEncoder(_tiny("whisper", num_mel_bins=16, max_source_positions=40))
    return Network(Wrapped(model, lambda m, x: m(x).last_hidden_state), normal("mel", 16, 80))


def wav2vec2() -> Network:
    import transformers

    layers = {"conv_dim": [32] * 3, "conv_stride": [5, 2, 2], "conv_kernel": [10, 3, 3]}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
    model = transformers.Wav2Vec2ForSequenceClassification(_tiny("wav2vec2", **layers, **positions))
    return Network(Wrapped(model, lambda m, x: m(x).logits), normal("sound", 800))


def tsmixer() -> Network:
    from transformers import PatchTSMixerConfig, PatchTSMixerForPrediction

    sizes = {"context_length": 64, "prediction_length": 8, "num_input_channels": 5, "d_model": 32}
    model = PatchTSMixerForPrediction(PatchTSMixerConfig(**sizes, num_layers=2, mode="mix_channel"))
    return Network(Wrapped(model, lambda m, x: m(x).prediction_outputs), normal("past", 64, 5))


def ranker(kind: str) -> Network:
    """Torch-RecHub's models of categories and numbers."""
    from torch_rechub.basic.features import DenseFeature, SparseFeature
    from torch_rechub.models import multi_task, ranking

    ids = [SparseFeature(f"id{n}", CATEGORIES, EMBEDDING) for n in range(FIELDS)]
    numbers = [DenseFeature(f"number{n}") for n in range(FEATURES)]
    both, mlp, tasks = ids + numbers, {"dims": [64, 32]}, ["classification"] * 2
    makers: dict[str, Callable[[], nn.Module]] = {
        "deepfm": lambda: ranking.DeepFM(both, ids, mlp),
        "fibinet": lambda: ranking.FiBiNet(ids, mlp),
        "afm": lambda: ranking.AFM(ids, EMBEDDING),
        "edcn": lambda: ranking.EDCN(ids, 2, mlp),
        "ple": lambda: multi_task.PLE(both, tasks, 2, 2, 1, mlp, [{"dims": [16]}] * 2),
        "aitm": lambda: multi_task.AITM(both, 2, mlp, [{"dims": [16]}] * 2),
    }

    def call(model: nn.Module, x: Tensor, codes: Tensor) -> Tensor:
        columns = {f"number{n}": x[:, n] for n in range(FEATURES)}
        scores: Tensor = model(columns | {f"id{n}": codes[:, n] for n in range(FIELDS)})
        return scores.reshape(x.shape[0], -1) + x[:, :1] / 100  # Some read no number otherwise.

    def inputs(size: Size) -> Inputs:
        codes = torch.randint(CATEGORIES, (size.rows, FIELDS))
        return {"numbers": torch.randn(size.rows, FEATURES), "ids": codes}

    return Network(Wrapped(makers[kind](), call), inputs)


def graph_network(kind: str) -> Network:
    from torch_geometric import nn as geometric

    from bench.workloads.graphs import FEATURES, SIZES, of_graphs

    if kind == "GIN":
        return of_graphs(geometric.models.GIN(**SIZES))
    more = {"TransformerConv": {"heads": 2}, "GATv2Conv": {"heads": 2}}.get(kind, {})
    layer = getattr(geometric, kind)(FEATURES, 16, **more)
    return of_graphs(Wrapped(layer, lambda layer, x, edges: layer(x, edges)))


def _series(size: Size) -> Inputs:
    return {"steps": torch.randn(size.rows, size.length, FEATURES)}


def _of_parts(call: Callable[..., Tensor], **parts: nn.Module) -> nn.Module:
    return Wrapped(nn.ModuleDict(parts), call)


def attentive_gru() -> Network:
    """A bidirectional GRU, pooled by attention and by a maximum."""

    def call(p: Any, x: Tensor) -> Tensor:
        states, _ = p.gru(x)
        weights = p.score(states.tanh()).softmax(dim=1)
        return p.head(torch.cat([(weights * states).sum(1), states.max(1).values], dim=1))

    gru = nn.GRU(FEATURES, 32, 2, batch_first=True, bidirectional=True)
    parts = _of_parts(call, gru=gru, score=nn.Linear(64, 1), head=nn.Linear(128, 3))
    return Network(parts, _series, ("steps",))


def mixture() -> Network:
    """Six experts, of which each row weighs the best two."""

    def call(p: Any, x: Tensor) -> Tensor:
        logits = p.gate(x)
        best, chosen = logits.topk(2)
        weights = torch.zeros_like(logits).scatter(1, chosen, best.softmax(-1))
        outputs = torch.stack([expert(x) for expert in p.experts], dim=1)
        return torch.einsum("be,beo->bo", weights, outputs)

    experts = (nn.Sequential(nn.Linear(40, 64), nn.SiLU(), nn.Linear(64, 8)) for _ in range(6))
    parts = _of_parts(call, gate=nn.Linear(40, 6), experts=nn.ModuleList(experts))
    return Network(parts, normal("x", 40))


def unet() -> Network:
    """Down and up a series, with group norms, for a score at each step."""

    def block(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv1d(inputs, outputs, 5, padding=2, padding_mode="reflect")
        return nn.Sequential(convolution, nn.GroupNorm(4, outputs), nn.Mish())

    def call(p: Any, x: Tensor) -> Tensor:
        fine = p.first(x)
        middle = p.second(nn.functional.max_pool1d(fine, 2))
        coarse = p.up(p.third(nn.functional.avg_pool1d(middle, 2)))
        wide = nn.functional.interpolate(coarse + middle, scale_factor=2, mode="linear")
        return p.last(torch.cat([wide, fine], dim=1)).squeeze(1)

    down = {"first": block(FEATURES, 16), "second": block(16, 32), "third": block(32, 64)}
    up = {"up": nn.ConvTranspose1d(64, 32, 4, 2, 1), "last": nn.Conv1d(48, 1, 1)}
    return Network(_of_parts(call, **down, **up), normal("series", FEATURES, 64))


def prototypes() -> Network:
    """The distance to the nearest of 256 learnt points, and that point's own scores."""

    def call(p: Any, x: Tensor) -> Tensor:
        z, points = p.encode(x), p.points.weight
        gaps = z.square().sum(1, keepdim=True) - 2 * z @ points.T + points.square().sum(1)
        return p.scores(gaps.argmin(1)) * gaps.min(1, keepdim=True).values / 16

    tables = {"points": nn.Embedding(256, 16), "scores": nn.Embedding(256, 4)}
    return Network(_of_parts(call, encode=nn.Linear(40, 16), **tables), normal("x", 40))


def survival() -> Network:
    """The chance that a loan has not defaulted by each of 60 months."""

    def call(p: Any, x: Tensor) -> Tensor:
        hazards = nn.functional.softplus(p.months(nn.functional.selu(p.hidden(x)))) / 30
        return (-hazards.cumsum(1)).exp() * p.prepaid(x).log_softmax(1).logsumexp(1, True).exp()

    layers = {"hidden": nn.Linear(40, 64), "months": nn.Linear(64, 60), "prepaid": nn.Linear(40, 9)}
    return Network(_of_parts(call, **layers), normal("x", 40))


def dlinear() -> Network:
    """A moving average and its remainder, each forecast by a linear layer."""

    def call(p: Any, x: Tensor) -> Tensor:
        mean, deviation = x.mean(1, keepdim=True), x.std(1, keepdim=True)
        x = (x - mean) / deviation
        padded = torch.cat([x[:, :1].repeat(1, 12, 1), x, x[:, -1:].repeat(1, 12, 1)], dim=1)
        trend = nn.functional.avg_pool1d(padded.permute(0, 2, 1), 25, stride=1)
        future = p.trend(trend) + p.season(x.permute(0, 2, 1) - trend)
        return future.permute(0, 2, 1) * deviation + mean

    parts = _of_parts(call, trend=nn.Linear(96, 24), season=nn.Linear(96, 24))
    return Network(parts, normal("past", 96, FEATURES))


def encoder_decoder() -> Network:
    """PyTorch's own Transformer, whose eight learnt queries attend to a series."""

    def call(p: Any, x: Tensor) -> Tensor:
        queries = p.queries.weight.expand(x.shape[0], -1, -1)
        return p.head(p.model(p.embed(x), queries)).squeeze(2)

    model = nn.Transformer(WIDTH, HEADS, 1, 1, 2 * WIDTH, batch_first=True, norm_first=True)
    ends = {"embed": nn.Linear(FEATURES, WIDTH), "head": nn.Linear(WIDTH, 1)}
    parts = _of_parts(call, model=model, queries=nn.Embedding(8, WIDTH), **ends)
    return Network(parts, _series, ("steps",))


def text_cnn() -> Network:
    """Three widths of window over embedded words, each with its largest response."""

    def call(p: Any, ids: Tensor) -> Tensor:
        x = p.words(ids).unsqueeze(1)
        return p.head(torch.cat([c(x).relu().squeeze(3).amax(2) for c in p.windows], dim=1))

    windows = nn.ModuleList(nn.Conv2d(1, 32, (n, 48)) for n in (2, 3, 4))
    parts = _of_parts(call, words=nn.Embedding(WORDS, 48), windows=windows, head=nn.Linear(96, 5))
    return Network(parts, lambda s: {"ids": torch.randint(WORDS, (s.rows, s.length))}, ("ids",))


def neighbours() -> Network:
    """The scores of the eight most similar of 1,000 past cases, weighed by their similarity."""

    def call(p: Any, x: Tensor) -> Tensor:
        cases = nn.functional.normalize(p.cases.weight)
        best, chosen = (nn.functional.normalize(p.encode(x)) @ cases.T).topk(8)
        return ((10 * best).softmax(1).unsqueeze(2) * p.scores(chosen)).sum(1)

    tables = {"cases": nn.Embedding(1000, 32), "scores": nn.Embedding(1000, 3)}
    return Network(_of_parts(call, encode=nn.Linear(40, 32), **tables), normal("x", 40))


def additive() -> Network:
    """A neural additive model: a small network for each feature, all in one batched product."""

    def call(p: Any, x: Tensor) -> Tensor:
        hidden = (x.unsqueeze(2) * p.first.weight + p.shift.weight).relu()
        second = p.second.weight.reshape(24, 32, 32) / 6
        shapes = torch.einsum("bfi,fio->bfo", hidden, second).relu() * p.last.weight
        return shapes.sum((1, 2)).unsqueeze(1) / 16

    rows = {name: nn.Embedding(24, 32) for name in ("first", "shift", "last")}
    return Network(_of_parts(call, second=nn.Embedding(24, 1024), **rows), normal("x", 24))


def splines() -> Network:
    """Each number is encoded piecewise linearly and by waves, and gated layers follow."""

    def call(p: Any, x: Tensor) -> Tensor:
        pieces = ((x.unsqueeze(2) - torch.linspace(-2, 2, 16)) * 4).clamp(0, 1)
        angles = x.unsqueeze(2) * p.waves.weight
        features = torch.cat([pieces, angles.sin(), angles.cos()], dim=2).flatten(1)
        hidden = p.norm(p.first(features))
        return p.head(hidden + nn.functional.glu(p.second(nn.functional.elu(hidden))))

    layers = {"first": nn.Linear(20 * 32, 64), "second": nn.Linear(64, 128)}
    ends = {"waves": nn.Embedding(20, 8), "norm": nn.LayerNorm(64), "head": nn.Linear(64, 2)}
    return Network(_of_parts(call, **layers, **ends), normal("x", 20))
