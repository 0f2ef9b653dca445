"""BERT-base as it is published, exported for one length as TensorRT's users export it."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import tritonclient.http

torch = pytest.importorskip("torch", reason="./run test --long installs PyTorch")
import transformers  # noqa: E402

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]
NAME = "google-bert/bert-base-uncased"
LENGTH = 128
INPUTS = ["input_ids", "attention_mask"]


def write_model(folder, texts):
    """Returns PyTorch's probabilities for the texts. The head is drawn at random."""
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=77)
    torch.nn.init.normal_(model.eval().classifier.weight, std=0.2)
    tokenizer.save_pretrained(folder)
    sample = tokenizer(texts[:2], padding="max_length", max_length=LENGTH, return_tensors="pt")
    torch.onnx.export(
        model,
        tuple(sample[name] for name in INPUTS),
        folder / "model.onnx",
        dynamo=False,
        input_names=INPUTS,
        output_names=["logits"],
        dynamic_axes={name: {0: "batch"} for name in INPUTS},
    )
    parts = {"tokenizer": "tokenizer.json", "network": "model.onnx", "softmax": True}
    description = {"tael_text": 1, "max_tokens": LENGTH, "cut": "end"} | parts
    (folder / "intents.json").write_text(json.dumps(description))
    with torch.no_grad():
        batches = (texts[first : first + 8] for first in range(0, len(texts), 8))
        logits = [
            model(**tokenizer(each, padding=True, return_tensors="pt")).logits for each in batches
        ]
    return torch.cat(logits).softmax(1).numpy()


@pytest.fixture(scope="module")
def case(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    table = pd.read_csv(shared / "data/banking77/test.csv")[::10]
    table.to_csv(folder / "texts.csv", columns=["text"], index=False)
    try:
        expected = write_model(folder, list(table.text))
    except OSError as error:
        pytest.skip(f"{NAME} could not be downloaded: {error}")
    yield folder, list(table.text), expected
    for path in [folder / "model.onnx", *folder.glob("*.tael")]:
        path.unlink()


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"), [("cpu", "fp32", 2e-5), ("cuda", "fp16", 1e-2)]
)
def test_it_scores_and_serves_real_texts_on_the_fused_path(
    tael, serve, request, case, device, precision, tolerance
):
    if device == "cuda":
        request.getfixturevalue("gpu")
    folder, texts, expected = case
    engine = folder / "intents.tael"
    tael("build", folder / "intents.json", "-o", engine, "--precision", precision)
    steps = tael("inspect", engine, "--device", device).stdout
    assert len(re.findall(r"^ +\d+ +attention", steps, re.MULTILINE)) == 12
    assert "LiveTokens" in steps

    printed = tael("score", engine, folder / "texts.csv", "--device", device).stdout
    scores = np.loadtxt(io.StringIO(printed), delimiter=",", skiprows=1, dtype=np.float32)
    np.testing.assert_allclose(scores, expected, atol=tolerance)

    client = serve(engine, "--device", device).client("http")
    for rows in (slice(0, 1), slice(1, 40)):
        some = np.array([text.encode() for text in texts[rows]], dtype=object)
        text = tritonclient.http.InferInput("text", [len(some)], "BYTES").set_data_from_numpy(some)
        assert (client.infer("intents", [text]).as_numpy("probabilities") == scores[rows]).all()
