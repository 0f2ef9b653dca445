"""Classifiers from the transformers library, made from their configurations alone."""

from collections.abc import Callable

import torch
import transformers
from torch import Tensor, nn

from bench.workloads.network import Inputs, Network, Size, Wrapped
from bench.workloads.standard import token_inputs

WORDS = 2_000
SMALL = {"vocab_size": WORDS, "hidden_size": 128, "num_attention_heads": 4, "pad_token_id": 0}


def texts(words: int) -> Callable[[Size], Inputs]:
    def inputs(size: Size) -> Inputs:
        """Where texts are padded, they fill a third of the length on average."""
        lengths = torch.full((size.rows,), size.length)
        if size.padded:
            lengths = 2 + (torch.rand(size.rows).square() * (size.length - 1)).long()
        return token_inputs(words, lengths, size.length)

    return inputs


def _logits(model: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
    return model(input_ids=ids, attention_mask=mask).logits


def _classifier(config: transformers.PreTrainedConfig, classes: int = 5) -> Network:
    config.num_labels = classes
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    names = ("input_ids", "attention_mask")
    return Network(Wrapped(model, _logits), texts(config.vocab_size), names)


def bert_small() -> Network:
    return _classifier(transformers.BertConfig(num_hidden_layers=2, intermediate_size=512, **SMALL))


def bert_base() -> Network:
    return _classifier(transformers.BertConfig(), classes=77)


def deberta() -> Network:
    config = transformers.DebertaV2Config(
        num_hidden_layers=2,
        intermediate_size=512,
        pooler_hidden_size=128,
        relative_attention=True,
        position_buckets=32,
        pos_att_type=["p2c", "c2p"],
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        position_biased_input=False,
        **SMALL,
    )
    return _classifier(config)


def gpt2() -> Network:
    sizes = {"vocab_size": WORDS, "n_embd": 128, "n_head": 4, "n_layer": 2, "n_positions": 256}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
    return _classifier(transformers.GPT2Config(use_cache=False, **sizes, **tokens))


def modernbert() -> Network:
    """One layer sees the whole text, and two see a band of it."""
    tokens = {"bos_token_id": 1, "cls_token_id": 1, "eos_token_id": 2, "sep_token_id": 2}
    config = transformers.ModernBertConfig(
        num_hidden_layers=3, intermediate_size=192, local_attention=16, **tokens, **SMALL
    )
    return _classifier(config)


def minilm() -> Network:
    """Only the inputs: the file is the published one."""

    def inputs(size: Size) -> Inputs:
        tokens = texts(30_522)(size)
        return tokens | {"token_type_ids": torch.zeros_like(tokens["input_ids"])}

    return Network(Wrapped(nn.Identity(), lambda _, ids, *rest: ids), inputs)
