"""Hugging Face's classifiers behind a tokenizer, against the same pipeline in Python."""

import shutil

import numpy as np
import pytest
from test_text import EXAMPLE, TEXTS, describe, published, scores
from tokenizers import BertWordPieceTokenizer, Tokenizer

torch = pytest.importorskip("torch", reason="./run test --long installs PyTorch")
import transformers  # noqa: E402

from bench.workloads.network import Wrapped  # noqa: E402

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize("dynamo", [False, True], ids=["traced", "dynamo"])
def test_a_binary_bert_with_token_types(tael, tmp_path, dynamo):
    torch.manual_seed(0)
    library = BertWordPieceTokenizer(shutil.copy(EXAMPLE / "vocab.txt", tmp_path))
    library.enable_truncation(24)
    library.enable_padding()
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    config = transformers.BertConfig(
        vocab_size=library.get_vocab_size(), num_hidden_layers=2, initializer_range=0.3, **sizes
    )
    model = transformers.BertForSequenceClassification(config).eval()
    config.save_pretrained(tmp_path)

    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    rows = library.encode_batch(TEXTS)
    feed = {
        name: torch.tensor([getattr(row, field) for row in rows]) for name, field in fields.items()
    }
    axes = {name: {0: "batch", 1: "length"} for name in feed}
    shapes = {"dynamic_shapes" if dynamo else "dynamic_axes": axes}
    names = {"input_names": list(feed), "output_names": ["logits"]}
    torch.onnx.export(
        model, tuple(feed.values()), tmp_path / "bert.onnx", dynamo=dynamo, **names, **shapes
    )

    members = {"tokenizer": "vocab.txt", "lowercase": True, "network": "bert.onnx"}
    path = describe(tmp_path, max_tokens=24, softmax=True, labels=["fine", "risky"], **members)
    expected = model(**feed).logits.softmax(-1).detach().numpy()
    np.testing.assert_allclose(scores(tael, path, TEXTS), expected[:, 1:], atol=1e-5)
    assert "LiveTokens" in tael("inspect", path).stdout


@pytest.mark.parametrize(
    ("name", "kind", "padding"),
    [
        ("FacebookAI/roberta-base", "roberta", None),
        ("openai-community/gpt2", "gpt2", "<|endoftext|>"),
    ],
)
def test_a_classifier_behind_byte_pairs(tael, tmp_path, name, kind, padding):
    """Both find their padding by its id: one to number the positions, one to pool the last."""
    torch.manual_seed(0)
    library = Tokenizer.from_file(str(published(name, "tokenizer.json", tmp_path)))
    library.enable_truncation(24)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=library.get_vocab_size(),
        hidden_size=16,
        num_attention_heads=2,
        num_hidden_layers=2,
        num_labels=3,
        initializer_range=0.3,
        use_cache=False,
        pad_token_id=library.token_to_id(padding or "<pad>"),
    )
    classifier = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    model = Wrapped(classifier, lambda inner, ids, mask: inner(ids, attention_mask=mask).logits)
    names = ["input_ids", "attention_mask"]
    example = (torch.full((2, 5), 9), torch.ones(2, 5).tril(2).long())
    axes = {name: {0: "batch", 1: "length"} for name in names}
    path = tmp_path / "network.onnx"
    torch.onnx.export(
        model.eval(), example, path, input_names=names, dynamic_axes=axes, dynamo=False
    )

    texts = [text for text in TEXTS if text]
    alone = [torch.tensor([row.ids]) for row in library.encode_batch(texts)]
    expected = torch.cat([model(ids, torch.ones_like(ids)) for ids in alone]).detach().numpy()
    members = {"tokenizer": "tokenizer.json", "network": path.name, "padding": padding}
    ours = scores(tael, describe(tmp_path, max_tokens=24, **members), texts)
    np.testing.assert_allclose(ours, expected, atol=2e-5)
