"""What is timed, at which batch sizes, and how far ahead Tael means to be."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Export:
    """How PyTorch writes a network, and the inputs that it is then given."""

    recipe: str  # A function of this package that returns a `Network`, as "module.function".
    # A colon and an argument for it may follow.
    length: int = 0  # Of a text or a series, in a network that can take others.
    fixed: bool = False  # The file takes no other length.
    padded: bool = False  # Texts differ in length. Otherwise every token counts.
    dynamo: bool = False  # By the newer exporter, and not by tracing.
    opset: int | None = None  # In place of the usual one.
    source: str = ""  # The function of `tools` that supplies the file, if PyTorch does not.

    @property
    def is_standard(self) -> bool:
        """It is not of the zoo, and keeps the weights that PyTorch starts with."""
        return self.recipe.startswith("standard.")


@dataclass(frozen=True)
class Workload:
    file: str
    about: str
    targets: dict[int, float]  # By batch: the fastest peer's time over Tael's.
    export: Export | None = None  # A forest has none.
    kind: str = ""  # Its group in the zoo.
    tool: str = ""  # The function of `tools` that then rewrites the file.
    precision: str = "fp16"  # Of its engine, in the GPU's zoo.

    @property
    def name(self) -> str:
        return Path(self.file).stem

    @property
    def is_forest(self) -> bool:
        return self.export is None

    @property
    def is_quantised(self) -> bool:
        return self.tool in ("qdq", "qoperator", "qdynamic")


def _by_name(*workloads: Workload) -> dict[str, Workload]:
    return {workload.name: workload for workload in workloads}


def _own(recipe: str) -> Export:
    return Export(f"standard.{recipe}")


def _encoder(recipe: str) -> Export:
    return Export(f"standard.{recipe}", length=200, padded=True)


STANDARD = _by_name(
    Workload("xgb.json", "500 trees of depth 6, 23 features", {1: 6, 64: 10, 4096: 10}),
    Workload("lgb.txt", "500 trees of depth 8, 128 features", {1: 12, 64: 15, 4096: 20}),
    Workload("mlp.onnx", "128-256-128-64-1", {1: 2, 64: 1.7, 4096: 2}, _own("mlp")),
    Workload("dcn.onnx", "deep and cross, 486 features", {1: 1.1, 64: 1.3, 4096: 1.3}, _own("dcn")),
    Workload("sage.onnx", "GraphSAGE, 200 x 64", {1: 2, 16: 2, 256: 1.5}, _own("sage")),
    Workload("lstm.onnx", "2 x 96 units, 64 steps", {1: 1.5, 64: 1.3}, _own("lstm")),
    Workload("advisor.onnx", "encoder, 12 M parameters", {1: 1.3, 32: 4}, _encoder("advisor")),
    Workload("bert.onnx", "BERT-base", {1: 1.2, 32: 4}, _encoder("bert")),
)

# Other sizes and shapes, on which Tael must still be ahead.
_AHEAD = {1: 1.0, 8: 1.0, 1000: 1.0}
VARIANTS = _by_name(
    Workload("xgb-odd.json", "333 trees of depth 5, 37 features", _AHEAD),
    Workload("xgb-deep.json", "200 trees of depth 12", _AHEAD),
    Workload("xgb-classes.json", "5 classes, 100 rounds of depth 6", _AHEAD),
    Workload("lgb-ragged.txt", "300 leaf-wise trees of 31 leaves", _AHEAD),
    Workload("lgb-categories.txt", "300 trees, 8 features of 3 to 2,000 categories", _AHEAD),
    Workload("random-forest.onnx", "scikit-learn, 100 trees grown in full", _AHEAD),
    Workload("mlp-odd.onnx", "93-201-77-33-1", {1: 1, 50: 1}, _own("mlp_odd")),
    Workload("lstm-odd.onnx", "70 units, 37 steps of 50 features", {1: 1, 21: 1}, _own("lstm_odd")),
    Workload("encoder-odd.onnx", "3 layers of width 192", {1: 1, 7: 1}, _encoder("encoder_odd")),
)

# Against the engines that compile or convert a forest for speed.
SPECIALIST_TARGET = 2.0

PADDED_TEXT = "Padded text"
REWRITTEN = "Quantised or optimised"
_TOOLS = ("qdq", "qoperator", "qdynamic", "fused")
_SOURCES = ("published", "tf2onnx")


def _spelt(workload: Workload, word: str) -> Workload:
    """The workload as one more word of its name changes it."""
    assert workload.export
    export, kind, tool = workload.export, workload.kind, workload.tool
    if word in ("fp32", "int8"):
        workload = replace(workload, precision=word)
    elif word == "dynamo":
        export = replace(export, dynamo=True)
    elif word == "opset23":
        export = replace(export, dynamo=True, opset=23)
    elif word == "fixed":
        export = replace(export, fixed=True)
    elif word == "padded":
        export, kind = replace(export, padded=True), PADDED_TEXT
    elif word in _TOOLS:
        tool, kind = word, REWRITTEN
    elif word in _SOURCES:
        export = replace(export, source=word)
    else:
        export = replace(export, length=int(word))
    return replace(
        workload, file=f"{workload.name}-{word}.onnx", export=export, kind=kind, tool=tool
    )


def _family(
    name: str, recipe: str, about: str, forms: str = ". dynamo", length: int = 0, rows: int = 64
) -> Iterator[Workload]:
    """A network in each of its `forms`, such as "fixed-dynamo". "." is the plain, traced file."""
    kind = recipe.split(".")[0].capitalize()
    plain = Workload(f"{name}.onnx", about, {1: 1, rows: 1}, Export(recipe, length), kind)
    for form in forms.split():
        workload = plain
        for word in [] if form == "." else form.split("-"):
            workload = _spelt(workload, word)
        yield workload


_BOTH_LENGTHS = ". dynamo fixed fixed-dynamo"

# A form is missing where its exporter fails, or writes a file that ONNX Runtime cannot run: the
# tracer fixes FT-Transformer's batch and garbles PatchTST's patches, and the newer exporter cannot
# follow GATConv or a packed sequence.
ZOO = _by_name(
    *_family("ft-transformer", "tabular.ft_transformer", "FT-Transformer", "dynamo"),
    *_family("autoint", "tabular.autoint", "AutoInt", ". dynamo qdynamic"),
    *_family("xdeepfm", "tabular.xdeepfm", "xDeepFM"),
    *_family("din", "tabular.din", "DIN"),
    *_family("mmoe", "tabular.mmoe", "MMoE"),
    *_family(
        "autoencoder", "tabular.autoencoder", "an autoencoder", ". dynamo qdq qoperator qdynamic"
    ),
    *_family("tabnet", "tabular.tabnet", "TabNet"),
    *_family("tabm", "tabular.tabm", "TabM"),
    *_family("dlrm-bags", "tabular.dlrm_bags", "DLRM with `EmbeddingBag`"),
    *_family("tcn", "sequences.tcn", "TCN", ". dynamo fixed qdq qoperator", length=64),
    *_family("deeplob", "sequences.deeplob", "DeepLOB"),
    *_family("patchtst", "sequences.patchtst", "PatchTST", "dynamo"),
    *_family("nbeats", "sequences.nbeats", "N-BEATS", ". dynamo qdq"),
    *_family("causal", "sequences.causal", "a causal Transformer", f"{_BOTH_LENGTHS} opset23", 48),
    *_family("keras-attention", "sequences.keras_attention", "Keras attention", "tf2onnx"),
    *_family("packed-lstm", "sequences.packed_lstm", "a packed bidirectional LSTM", ".", 30),
    *_family("sageconv", "graphs.sage", "PyTorch Geometric's SAGEConv"),
    *_family("gcnconv", "graphs.gcn", "PyTorch Geometric's GCNConv"),
    *_family("gatconv", "graphs.gat", "PyTorch Geometric's GATConv", "."),
    *_family(
        "minilm",
        "text.minilm",
        "MiniLM-L6",
        "published published-padded published-fused",
        length=24,
    ),
    *_family(
        "bert-small",
        "text.bert_small",
        "BERT",
        f"{_BOTH_LENGTHS} padded fixed-padded fused qdq qdynamic",
        length=64,
    ),
    *_family("deberta", "text.deberta", "DeBERTa-v3", ". dynamo fixed padded", length=64),
    *_family("gpt2", "text.gpt2", "GPT-2", ". dynamo fixed padded", length=64),
    *_family("modernbert", "text.modernbert", "ModernBERT", ". dynamo fixed padded", 64),
    *_family("resnet18", "images.resnet18", "ResNet-18", ". dynamo qdq qoperator"),
    *_family("resnet50", "images.resnet50", "ResNet-50", "."),
)

# Large enough to need a GPU, and built from PyTorch, transformers and torchvision alone.
GPU_ZOO = _by_name(
    *_family("bert-base", "text.bert_base", "BERT-base", "128 384 128-fixed 384-fixed", rows=32),
    *_family("causal-large", "sequences.causal_large", "4 causal layers of 256", "fixed", 200),
    *_family("gru", "sequences.gru", "a GRU, 2 layers of 320, 100 steps", "."),
    *_family("resnet50-224", "images.resnet50_224", "ResNet-50 at 224", ".", rows=32),
    *_family("dlrm", "tabular.dlrm", "DLRM with dot interactions", ".", rows=1024),
    *_family("dilated", "sequences.dilated", "a dilated convolution stack", "."),
    *(ZOO[name] for name in ("deeplob", "patchtst-dynamo", "nbeats", "gpt2")),
)

# These are timed in the same way, and count in no mean.
GPU_INT8 = _by_name(
    replace(_spelt(GPU_ZOO["bert-base-128"], "int8"), targets={1: 1, 32: 1.7}),
)
GPU_RECURRENT = _by_name(
    *(
        workload
        for layer in ("lstm-256", "lstm-512", "lstm-1024", "gru-1024")
        for workload in _family(layer, f"sequences.one_layer:{layer}", "100 steps", ". fp32")
    )
)


def _surveyed(recipe: str, forms: str, kinds: str = "", length: int = 0) -> Iterator[Workload]:
    """A recipe of `survey` in each of its forms, for each of `kinds` if it takes one."""
    for kind in kinds.split() or [recipe]:
        name = kind.lower().replace("_", "-")
        own = f"survey.{recipe}:{kind}" if kinds else f"survey.{recipe}"
        yield from _family(name, own, kind, forms, length)


# Networks that were each tried unseen, to find what the zoo had missed. Tests keep them working.
SURVEY = _by_name(
    *_surveyed("classifier", ". fixed-dynamo", "distilbert opt", 32),
    *_surveyed("classifier", ". dynamo", "llama qwen3", 32),
    *_surveyed("classifier", ". fixed", "albert roberta bloom", 32),
    *_surveyed("classifier", ".", "electra roformer convbert mobilebert squeezebert", 32),
    *_surveyed("classifier", ".", "gpt_neox gemma2 phi3 gptj falcon", 32),
    *_surveyed("embedder", ". fixed", "t5", 32),
    *_surveyed("embedder", ". dynamo", "mpnet", 32),
    *_surveyed("tagger", ". dynamo", "xlm-roberta", 32),
    *_surveyed("vision_transformer", ".", "vit swin"),
    *_surveyed("torchvision_model", ". dynamo", "convnext shufflenet"),
    *_surveyed("torchvision_model", ".", "mobilenet densenet efficientnet regnet squeezenet"),
    *_surveyed("whisper", ". dynamo"),
    *_surveyed("wav2vec2", ". dynamo"),
    *_surveyed("tsmixer", "dynamo"),
    *_surveyed("ranker", ".", "deepfm fibinet afm edcn ple aitm"),
    *_surveyed("graph_network", ". dynamo", "GIN TransformerConv"),
    *_surveyed("graph_network", ".", "GATv2Conv TAGConv SGConv GraphConv ResGatedGraphConv"),
    *_surveyed("attentive_gru", ".", length=32),
    *_surveyed("encoder_decoder", "dynamo fixed", length=32),
    *_surveyed("text_cnn", ". dynamo", length=32),
    *_surveyed("mixture", ". dynamo"),
    *_surveyed("unet", ". dynamo"),
    *_surveyed("prototypes", ". dynamo"),
    *_surveyed("survival", ". dynamo"),
    *_surveyed("dlinear", ". dynamo"),
    *_surveyed("neighbours", ". dynamo"),
    *_surveyed("additive", ". dynamo"),
    *_surveyed("splines", ". dynamo"),
)

WORKLOADS = STANDARD | VARIANTS | ZOO | GPU_ZOO | GPU_INT8 | GPU_RECURRENT | SURVEY
