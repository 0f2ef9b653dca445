"""Text models: the token ids of Hugging Face, the rules for long texts, and raw text as input."""

import io
import json
import random
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tokenizers
import tritonclient.grpc
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, BertWordPieceTokenizer, Tokenizer

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/text"

TEXTS = [
    "I lost my card!",
    "我的银行卡被偷了，请立即冻结。Card№5",
    "クレジットカードを紛失しました がぎぐ 카드를 분실했어요",
    "Où est ma carte? Überweisung, señor, Ångström, İSTANBUL, ΟΔΟΣ, ǅ, ﬁ, ẞ",
    "e\u0301\u0323 and e\u0323\u0301, Tiếng Việt, हिन्दी, مَرْحَبًا",
    "💳 stolen 😡😡 👨‍👩‍👧 🇬🇧 ❤️ 1️⃣ 🫠",
    "tab\there\r\nnul\0 soft\xadhyphen zero\u200bwidth no\xa0break \ufffd \x0b\x1f\x85 end",
    "[CLS] what[SEP]is [mask] [MASK][UNK] [PAD",
    "£1,234.50—isn't it $5+€3?… ##ing",
    "a" * 100 + " " + "a" * 101,
    "  ",
    "",
    "NA",
]


def describe(folder, **members):
    path = folder / "model.json"
    members = {"tael_text": 1, "max_tokens": 128, "cut": "end"} | members
    path.write_text(json.dumps({k: v for k, v in members.items() if v is not None}))
    return path


def table_of(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def scores(tael, model, texts, *flags):
    printed = tael("score", model, "-", *flags, stdin=table_of(texts)).stdout
    return np.loadtxt(io.StringIO(printed), delimiter=",", skiprows=1, ndmin=2)


def expect_ids_of(library, tael, model, texts):
    length = json.loads(model.read_text())["max_tokens"]
    library.enable_truncation(length)
    padding = library.token_to_id("[PAD]") or library.token_to_id("<pad>") or 0
    library.enable_padding(length=length, pad_id=padding)
    expected = np.array([each.ids for each in library.encode_batch(texts)])
    different = np.flatnonzero((scores(tael, model, texts) != expected).any(axis=1))
    assert [ascii(texts[row]) for row in different[:10]] == []


def published(name, file, folder):
    try:
        return Path(shutil.copy(hf_hub_download(name, file), folder))
    except OSError as error:
        pytest.skip(f"{name} could not be fetched from Hugging Face: {error}")


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(EXAMPLE, tmp_path / "text"))


@pytest.mark.parametrize("name", ["bert-base-uncased", "bert-base-multilingual-cased"])
@pytest.mark.parametrize("file", ["tokenizer.json", "vocab.txt"])
def test_published_tokenizers(tael, tmp_path, name, file):
    path = published(f"google-bert/{name}", file, tmp_path)
    lowercase = "uncased" in name if file == "vocab.txt" else None
    library = (
        Tokenizer.from_file(str(path))
        if lowercase is None
        else BertWordPieceTokenizer(str(path), lowercase=lowercase)
    )
    shuffled = random.Random(0).choices("".join(TEXTS[:9]), k=20_000)
    noise = ["".join(shuffled[at : at + 40]) for at in range(0, len(shuffled), 40)]
    model = describe(tmp_path, tokenizer=file, lowercase=lowercase)
    expect_ids_of(library, tael, model, TEXTS + noise)


def test_all_of_banking77(tael, shared, tmp_path):
    path = published("google-bert/bert-base-uncased", "tokenizer.json", tmp_path)
    parts = [pd.read_csv(shared / f"data/banking77/{part}.csv") for part in ("train", "test")]
    texts = list(pd.concat(parts).text)
    assert len(texts) == 13_083
    expect_ids_of(
        Tokenizer.from_file(str(path)), tael, describe(tmp_path, tokenizer=path.name), texts
    )


@pytest.mark.parametrize(
    "steps",
    [
        {},
        {"lowercase": False},
        {"strip_accents": False, "handle_chinese_chars": False, "clean_text": False},
    ],
)
def test_every_character(tael, tmp_path, steps):
    """Each one is in the vocabulary, so that no difference hides behind [UNK]."""
    every = [c for c in map(chr, range(0xE1000)) if unicodedata.category(c) not in ("Cn", "Cs")]
    # The thousands of ideographs and syllables are alike but for the ends of their ranges.
    characters = [
        c
        for c in every
        if ord(c) < 0x3400 or unicodedata.category(c) != "Lo" or ord(c) % 16 in (0, 15)
    ]
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *characters, *(f"##{c}" for c in characters)]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    library = BertWordPieceTokenizer(vocabulary, **steps)
    library.save(str(tmp_path / "tokenizer.json"))
    texts = [
        " ".join(f"a{c}b" for c in characters[at : at + 16]) for at in range(0, len(characters), 16)
    ]
    expect_ids_of(library, tael, describe(tmp_path, tokenizer="tokenizer.json"), texts)


@pytest.mark.sanitized
def test_added_tokens_and_templates(tael, folder):
    library = BertWordPieceTokenizer(str(EXAMPLE / "vocab.txt"))
    library.add_tokens(
        ["IBAN", "ibans", "Top Up", AddedToken("<Ref>", normalized=False, lstrip=True)]
    )
    library.post_processor = tokenizers.processors.TemplateProcessing(
        "[SEP] [CLS] $A", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    library.save(str(folder / "tokenizer.json"))
    texts = ["my ÍBAN, ibans and taliban", "TOP UP top  up", "see <Ref>x <ref>", *TEXTS]
    expect_ids_of(library, tael, describe(folder, tokenizer="tokenizer.json"), texts)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("cut", "kept"), [("end", "abcde"), ("start", "defgh"), ("middle", "abcgh")]
)
def test_a_long_text_is_cut_by_its_rule_and_the_answer_says_so(tael, folder, cut, kept):
    model = describe(folder, tokenizer="vocab.txt", lowercase=True, max_tokens=7, cut=cut)
    vocabulary = (folder / "vocab.txt").read_text().split()
    texts = ["a b c d e", "a b c d e f g h"]
    ids = scores(tael, model, texts).astype(int)
    assert [vocabulary[i] for i in ids[1]] == ["[CLS]", *kept, "[SEP]"]
    assert scores(tael, model, texts, "--select", "cut").tolist() == [[0], [3]]
    assert "line 2: the text was cut" in tael("score", model, "-", stdin=table_of(texts)).stderr


def test_a_long_text_can_be_refused_alone(tael, folder):
    model = describe(folder, tokenizer="vocab.txt", lowercase=True, max_tokens=4, cut="refuse")
    done = tael.attempt("score", model, "-", "--keep-going", stdin=table_of(["a b", "a b c", "a"]))
    assert "line 2: the text has more than 4 tokens" in done.stderr
    assert [bool(row.strip(",")) for row in done.stdout.split()[1:]] == [True, False, True]


def library_probabilities(name, texts):
    library = BertWordPieceTokenizer(str(EXAMPLE / "vocab.txt"))
    session = onnxruntime.InferenceSession(EXAMPLE / f"{name}.onnx")
    rows = []
    for each in library.encode_batch(texts):
        feed = {"input_ids": [each.ids], "attention_mask": [each.attention_mask]}
        rows.append(np.exp(session.run(None, feed)[0][0]))
    return np.array(rows) / np.sum(rows, axis=1, keepdims=True)


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["light", "full"])
def test_scores_are_the_libraries_at_any_batch_size_and_from_an_engine_file(tael, tmp_path, name):
    texts = [text for text in TEXTS if len(text) < 60]
    model = EXAMPLE / f"{name}.json"
    ours = scores(tael, model, texts)
    np.testing.assert_allclose(ours, library_probabilities(name, texts), atol=2e-6)
    tael("build", model, "-o", tmp_path / "model.tael")
    assert (scores(tael, tmp_path / "model.tael", texts, "--batch-size", 1) == ours).all()


def test_the_server_takes_raw_text(tael, serve):
    server = serve(EXAMPLE / "full.json")
    client = server.client("grpc")

    def infer(*texts):
        text = tritonclient.grpc.InferInput("text", [len(texts)], "BYTES")
        return client.infer("full", [text.set_data_from_numpy(np.array(texts, dtype=object))])

    texts = [TEXTS[0], TEXTS[1], "card " * 70]
    answer = infer(*(text.encode() for text in texts))
    expected = scores(tael, EXAMPLE / "full.json", texts).astype(np.float32)
    assert (answer.as_numpy("probabilities") == expected).all()
    assert answer.as_numpy("cut").tolist() == [0, 0, 8]
    with pytest.raises(tritonclient.grpc.InferenceServerException, match="not valid UTF-8"):
        infer(b"caf\xe9")


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tael_text": 2}, "this Tael reads version 1"),
        ({"max_length": 5}, "max_length: this is not one of"),
        ({"cut": None}, "cut"),
        ({"cut": "right"}, "say which part of a long text goes"),
        ({"lowercase": None}, "does not say whether the model is uncased"),
        ({"max_tokens": 2}, "max_tokens: expected more than the 2 tokens"),
        ({"max_tokens": 65}, "max_tokens"),
        ({"tokenizer": "../vocab.txt"}, "in the description's folder"),
        ({"tokenizer": "train.py"}, "lacks the token '[UNK]'"),
        ({"tokenizer": "words.json", "lowercase": None}, "or Unigram, not 'WordLevel'"),
        ({"labels": ["yes", "no"]}, "has 77 classes, not 2"),
        ({"inputs": {"ids": "input_ids"}}, "no such input"),
        ({"network": "light.json"}, "cannot be a part of another"),
    ],
)
def test_mistakes_are_named(tael, folder, change, message):
    Tokenizer(tokenizers.models.WordLevel()).save(str(folder / "words.json"))
    model = describe(folder, **json.loads((folder / "full.json").read_text()) | change)
    assert message in tael.refusal("inspect", model)
