"""Hugging Face's classifiers behind a tokenizer, against the same pipeline in Python."""

import shutil

import numpy as np
import pytest
from test_text import EXAMPLE, TEXTS, describe, scores
from tokenizers import BertWordPieceTokenizer

torch = pytest.importorskip("torch", reason="./run test --long installs PyTorch")
import transformers  # noqa: E402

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
