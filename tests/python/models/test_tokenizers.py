"""BPE and Unigram tokenizers, and every part that may come before them, against Hugging Face's."""

import json
import random
import unicodedata

import numpy as np
import pandas as pd
import pytest
from onnx_runs import save
from test_text import TEXTS, describe, expect_ids_of, published, scores, table_of
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as normal
from tokenizers import pre_tokenizers as pre

PUBLISHED = [
    "FacebookAI/roberta-base",
    "openai-community/gpt2",
    "answerdotai/ModernBERT-base",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]
PHRASES = [
    *TEXTS[:9],
    "  We'll   pay 1,000,000 by 2027-01-02 \n\n  OK?  ",
    "a <mask> b<mask> <s></s> <unk><unk>☃ <|endoftext|>  [MASK] <extra_id_0>",
    "aaaaaaa ....... 0000000 ======= hahahahaha",
    "ｆｕｌｌ ｶﾞ ㈱ ½ ﷺ ▁under▁ \u1100\u1161\u11a8 \u180e \u2028",
]


def mixtures(count):
    """Runs of the phrases' characters, in any order."""
    chance, source = random.Random(0), " ".join(PHRASES)
    starts = [chance.choices(range(len(source)), k=8) for _ in range(count)]
    return ["".join(source[at : at + chance.randint(1, 7)] for at in row) for row in starts]


def expect_same(library, tael, folder, texts, length=128):
    """The library reads the file again, since reading rounds a Unigram's scores."""
    library.save(str(folder / "tokenizer.json"))
    model = describe(folder, tokenizer="tokenizer.json", max_tokens=length)
    expect_ids_of(Tokenizer.from_file(str(folder / "tokenizer.json")), tael, model, texts)


def every_character():
    known = [c for c in map(chr, range(0xE1000)) if unicodedata.category(c) not in ("Cn", "Cs")]
    # The thousands of ideographs and syllables are alike but for the ends of their ranges.
    few = [c for c in known if c < "\u3400" or unicodedata.category(c) != "Lo" or ord(c) % 64 == 0]
    return ["".join(f"a{c}1 " for c in few[at : at + 8]) for at in range(0, len(few), 8)]


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tokenizers(tael, tmp_path, name):
    path = published(name, "tokenizer.json", tmp_path)
    texts = [*TEXTS, *PHRASES, *mixtures(2000), *every_character()]
    model = describe(tmp_path, tokenizer=path.name, max_tokens=96)
    expect_ids_of(Tokenizer.from_file(str(path)), tael, model, texts)


@pytest.mark.parametrize("name", [PUBLISHED[0], PUBLISHED[3]])
def test_all_of_banking77(tael, shared, tmp_path, name):
    path = published(name, "tokenizer.json", tmp_path)
    parts = [pd.read_csv(shared / f"data/banking77/{part}.csv") for part in ("train", "test")]
    model = describe(tmp_path, tokenizer=path.name)
    expect_ids_of(Tokenizer.from_file(str(path)), tael, model, list(pd.concat(parts).text))


def test_the_parts_that_deberta_v3_has(tael, tmp_path):
    """As each version of transformers converts it, around another SentencePiece vocabulary."""
    library = Tokenizer.from_file(str(published(PUBLISHED[4], "tokenizer.json", tmp_path)))
    library.pre_tokenizer = pre.Sequence([pre.Metaspace()])
    for steps in (
        [normal.Strip(), library.normalizer, normal.Replace(Regex(" {2,}"), " ")],
        [normal.Replace(Regex(r"\s{2,}|[\n\r\t]"), " "), normal.NFC(), normal.Strip(left=False)],
    ):
        library.normalizer = normal.Sequence(steps)
        expect_same(library, tael, tmp_path, [*PHRASES, *mixtures(1000)])


def trained(model, trainer, pre_tokenizer=None, normalizer=None):
    """It has not seen the last phrase, so that some characters are unknown."""
    library = Tokenizer(model)
    library.normalizer, library.pre_tokenizer = normalizer, pre_tokenizer
    library.train_from_iterator(PHRASES[:-1], trainer)
    return library


def trained_pairs(pre_tokenizer=None, normalizer=None, affixes=None, **settings):
    specials = ["<pad>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(0xEF))]
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=specials, **affixes or {})
    return trained(models.BPE(**settings), trainer, pre_tokenizer, normalizer)


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
PRE_TOKENIZERS = [
    pre.Whitespace(),
    pre.BertPreTokenizer(),
    pre.CharDelimiterSplit("a"),
    pre.Digits(individual_digits=True),
    pre.Sequence([pre.Digits(), pre.Punctuation("contiguous"), pre.ByteLevel()]),
    pre.ByteLevel(add_prefix_space=False, use_regex=False),
    pre.Metaspace(prepend_scheme="first", split=False),
    pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace(prepend_scheme="first")]),
    pre.Metaspace("_", prepend_scheme="never"),
    pre.Split(Regex(r"(?i:'ll)|\p{N}{1,3}|\s*[\r\n]+|(?=h)"), "isolated"),
    *(pre.Split("a", behavior) for behavior in BEHAVIORS),
    *(pre.Split(Regex("[a-e]|0+"), behavior, invert=True) for behavior in BEHAVIORS),
]
NORMALIZERS = [
    normal.NFKC(),
    normal.NFKD(),
    normal.Nmt(),
    normal.ByteLevel(),
    normal.Sequence([normal.NFD(), normal.Lowercase(), normal.StripAccents()]),
    normal.Sequence([normal.Strip(right=False), normal.Prepend("▁"), normal.Replace(" ", "▁▁")]),
]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "parts",
    [*({"pre_tokenizer": p} for p in PRE_TOKENIZERS), *({"normalizer": n} for n in NORMALIZERS)],
    ids=lambda parts: type(*parts.values()).__name__,
)
def test_each_step(tael, tmp_path, parts):
    # The merges are learnt with no splits, so that a wrong split changes the tokens.
    library = trained_pairs(normalizer=parts.get("normalizer"), unk_token="<unk>")
    library.pre_tokenizer = parts.get("pre_tokenizer")
    library.add_tokens(["PAY", AddedToken("by", lstrip=True), AddedToken("is", rstrip=True)])
    expect_same(library, tael, tmp_path, [*TEXTS, *PHRASES, *mixtures(300)])


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"unk_token": "<unk>", "fuse_unk": True, "ignore_merges": True},
        {"unk_token": "<unk>", "byte_fallback": True},
        {"affixes": {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}},
    ],
)
def test_the_settings_of_bpe(tael, tmp_path, settings):
    library = trained_pairs(pre.WhitespaceSplit(), **settings)
    template = processors.TemplateProcessing("$A <unk>", special_tokens=[("<unk>", 1)])
    library.post_processor = processors.Sequence([processors.ByteLevel(), template])
    expect_same(library, tael, tmp_path, [*PHRASES, *mixtures(300), "ha" * 200_000])


@pytest.mark.sanitized
@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram_with_unknown_characters(tael, tmp_path, byte_fallback):
    chance, source = random.Random(1), " ".join(PHRASES[:-1])
    pieces = {source[at : at + size] for at in range(0, len(source), 2) for size in (1, 2, 3)}
    names = ["<pad>", "<unk>", *sorted(pieces), *(f"<0x{byte:02X}>" for byte in range(0xEF))]
    scored = [(name, float(np.float32(-20 * chance.random()))) for name in names]
    library = Tokenizer(models.Unigram(scored, 1, byte_fallback))
    expect_same(library, tael, tmp_path, [*PHRASES, *mixtures(300), "a" * 400_000])


@pytest.mark.sanitized
def test_an_engine_file_holds_the_tokenizer(tael, tmp_path):
    trained_pairs(pre.ByteLevel(), normal.NFC()).save(str(tmp_path / "tokenizer.json"))
    model = describe(tmp_path, tokenizer="tokenizer.json")
    tael("build", model, "-o", tmp_path / "model.tael")
    assert (scores(tael, tmp_path / "model.tael", PHRASES) == scores(tael, model, PHRASES)).all()


def test_a_network_needs_to_know_its_padding(tael, tmp_path):
    Tokenizer(models.BPE({"a": 0, "end": 1}, [])).save(str(tmp_path / "tokenizer.json"))
    save(tmp_path, "g (int64[N,L] input_ids) => (float[N,L] y) { y = Cast<to=1>(input_ids) }")
    members = {"tokenizer": "tokenizer.json", "network": "model.onnx", "max_tokens": 3}
    assert "no padding token" in tael.refusal("inspect", describe(tmp_path, **members))
    model = describe(tmp_path, **members, padding="end")
    assert scores(tael, model, ["a"]).tolist() == [[0, 1, 1]]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("normalizer", "text"),
    [
        (None, "ab"),
        (normal.Sequence([normal.Replace("c", "cc")] * 40), "c"),
        (normal.Replace(Regex("(a|aa)+$"), ""), "a" * 80 + "c"),
    ],
    ids=["unknown", "growth", "backtracking"],
)
def test_a_text_with_no_result_fails_alone(tael, tmp_path, normalizer, text):
    library = Tokenizer(models.Unigram([("a", -1.0), ("c", -1.0)], None))
    library.normalizer = normalizer
    library.save(str(tmp_path / "tokenizer.json"))
    model = describe(tmp_path, tokenizer="tokenizer.json")
    done = tael.attempt("score", model, "-", "--keep-going", stdin=table_of(["a", text, "a"]))
    assert "line 2: the text is not valid UTF-8, or the tokenizer has no result" in done.stderr
    assert [bool(row.strip(",")) for row in done.stdout.split()[1:]] == [True, False, True]


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("model", {"dropout": 0.1}, "model.dropout: this makes the tokens random"),
        ("model", {"merges": ["a zzz"]}, "model.merges[0]: the vocabulary lacks the token"),
        ("model", {"merges": ["a b c"]}, "expected two tokens"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "not 'UnicodeScripts'"),
        ("pre_tokenizer", {"type": "Split", "pattern": {"Regex": "(a"}}, "missing closing paren"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "CAAAAA=="}, "truncated"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "é?!"}, "expected base64"),
        ("normalizer", {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 65}, "at most 64"),
    ],
)
def test_mistakes_are_named(tael, tmp_path, part, change, message):
    document = json.loads(trained_pairs().to_str())
    document[part] = (document[part] or {}) | change
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    assert message in tael.refusal("inspect", describe(tmp_path, tokenizer="tokenizer.json"))
