"""Attention as libraries export it: it must be fused, and give ONNX Runtime's results."""

import re

import numpy as np
import pytest
from support.onnx_runs import assert_agrees

torch = pytest.importorskip("torch", reason="./run test --long installs PyTorch")
import transformers  # noqa: E402
from support.torch_networks import Pooled, tokens  # noqa: E402
from test_onnx_exporters import arrays, assert_rows_stand_alone, export  # noqa: E402

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]

SIZES = {"vocab_size": 100, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
SPECIAL = dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 1)
RELATIVE = {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}

# By kind of model: its settings, the kernels of its layers, and whether its tokens are packed.
MODELS = {
    "bert": ({}, {"attention"}, True),
    "gpt2": ({}, {"causal attention"}, True),
    "modernbert": ({"local_attention": 6} | SPECIAL, {"attention", "banded attention"}, True),
    "mistral": ({"num_key_value_heads": 2, "sliding_window": 5}, {"banded attention"}, True),
    "t5": ({"d_kv": 4, "d_ff": 32}, {"attention with a score bias"}, True),
    "deberta-v2": (RELATIVE | {"pooler_hidden_size": 16}, {"attention with a score bias"}, False),
}


class Logits(torch.nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.classifier = classifier

    def forward(self, input_ids, attention_mask):
        return self.classifier(input_ids=input_ids, attention_mask=attention_mask).logits


def small_model(kind, attention):
    torch.manual_seed(0)
    settings = SIZES | {"intermediate_size": 32, "initializer_range": 0.2} | MODELS[kind][0]
    config = transformers.AutoConfig.for_model(kind, pad_token_id=0, use_cache=False, **settings)
    if kind == "t5":
        return Pooled(
            transformers.T5EncoderModel._from_config(config, attn_implementation=attention)
        )
    classifiers = transformers.AutoModelForSequenceClassification
    return Logits(classifiers.from_config(config, attn_implementation=attention))


CASES = [(kind, "eager", length, None) for kind in MODELS for length in ("fixed", "dynamic")]
CASES += [(kind, "sdpa", "fixed", None) for kind in ("bert", "gpt2", "modernbert", "mistral", "t5")]
CASES += [("bert", "sdpa", "fixed", 23), ("gpt2", "sdpa", "dynamic", 18)]


@pytest.mark.parametrize(("kind", "attention", "length", "dynamo_opset"), CASES)
def test_a_text_model_is_fused(tael, tmp_path, kind, attention, length, dynamo_opset):
    options = {"dynamo": True, "opset_version": dynamo_opset} if dynamo_opset else {}
    if length == "fixed":
        options["lengths"] = ()
    path = export(small_model(kind, attention).eval(), tokens(3, 10), tmp_path, **options)

    feeds = arrays(tokens(6, 10 if length == "fixed" else 17))
    feeds["attention_mask"][4] = 0
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds, 2e-5))
    steps = tael("inspect", path).stdout.partition("After fusion")[2]
    _, kernels, packed = MODELS[kind]
    assert set(re.findall(r"^ +\d+  ([a-z ]*attention[a-z ]*),", steps, re.MULTILINE)) == kernels
    assert not re.search(r"^ +\d+  softmax", steps, re.MULTILINE)
    assert not packed or re.search("LiveTokens|live tokens", steps)


class LengthFirst(torch.nn.Module):
    """Causal layers in PyTorch's default order of axes."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(16, 4, 24), 2)

    def forward(self, steps):
        causal = torch.nn.Transformer.generate_square_subsequent_mask(steps.shape[1])
        return self.layers(steps.transpose(0, 1), causal, is_causal=True)[-1]


def test_layers_with_the_length_first_run_with_the_rows_first(tael, tmp_path):
    torch.manual_seed(0)
    path = export(LengthFirst().eval(), {"steps": torch.randn(3, 9, 16)}, tmp_path, lengths=())
    assert_agrees(tael, path, arrays({"steps": torch.randn(5, 9, 16)}))
    report = tael("inspect", path).stdout
    assert report.count("causal attention") == 2 and "[9, batch" not in report


class History(torch.nn.Module):
    """A candidate attends to a customer's history, which may be empty."""

    def __init__(self):
        super().__init__()
        self.attention = torch.nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, candidate, history, absent):
        bias = absent * -1e9
        return self.attention(candidate, history, history, key_padding_mask=bias)[0]


def test_an_empty_history_gets_what_the_model_defines(tael, tmp_path):
    torch.manual_seed(0)
    absent = (torch.rand(4, 6) < 0.4).float()
    absent[1] = 1
    sample = {"candidate": torch.randn(4, 1, 8), "history": torch.randn(4, 6, 8), "absent": absent}
    model = History().eval()
    # The tracer writes the length into the model, whatever it is told.
    path = export(model, sample, tmp_path, lengths={"history", "absent"})
    output = assert_agrees(tael, path, arrays(sample))["output"]
    np.testing.assert_allclose(output, model(*sample.values()).detach(), atol=1e-5)
    report = tael("inspect", path).stdout
    assert " attention, " in report and "each computed alone" in report
