"""Fine-tunes all-MiniLM-L6-v2 on Banking77, as the encoder that pruning is measured on.

    python -m bench.banking77 DATA_FOLDER OUT_FOLDER

Banking77 is by Casanueva, Temčinas, Gerz, Henderson and Vulić (PolyAI, 2020), under CC BY 4.0.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
EPOCHS = 4
BATCH = 32


def read_split(data: Path, split: str) -> tuple[list[str], list[int]]:
    classes = json.loads((data / "categories.json").read_text())
    table = pd.read_csv(data / f"{split}.csv")
    return list(table.text), [classes.index(name) for name in table.category]


def batches_of_like_length(tokens: list[list[int]], shuffler: random.Random) -> list[list[int]]:
    order = sorted(range(len(tokens)), key=lambda row: len(tokens[row]) + 4 * shuffler.random())
    batches = [order[first : first + BATCH] for first in range(0, len(order), BATCH)]
    shuffler.shuffle(batches)
    return batches


def train(model: Any, tokenizer: Any, texts: list[str], labels: list[int]) -> None:
    tokens = tokenizer(texts)["input_ids"]
    shuffler = random.Random(0)
    steps = [batch for _ in range(EPOCHS) for batch in batches_of_like_length(tokens, shuffler)]
    model.bert.embeddings.word_embeddings.requires_grad_(False)
    body = [each for each in model.bert.parameters() if each.requires_grad]
    groups = [{"params": body, "lr": 2e-4}, {"params": model.classifier.parameters(), "lr": 3e-3}]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = transformers.get_scheduler("linear", optimizer, 60, len(steps))
    model.train()
    for step, rows in enumerate(steps):
        batch = tokenizer.pad({"input_ids": [tokens[row] for row in rows]}, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(**batch, labels=torch.tensor([labels[row] for row in rows])).loss
        loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 100 == 0:
            print(f"step {step} of {len(steps)}: loss {loss.item():.3f}", file=sys.stderr)
    model.eval()


class Probabilities(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits.softmax(-1)


def make(data: Path, out: Path) -> None:
    """Writes the Hugging Face folder, model.onnx, and each split's tokens and labels as NPY."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    classes = json.loads((data / "categories.json").read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(PRETRAINED)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        PRETRAINED, id2label=dict(enumerate(classes))
    )
    train(model, tokenizer, *read_split(data, "train"))
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)

    names = ["input_ids", "attention_mask"]
    for split in ("train", "test"):
        texts, labels = read_split(data, split)
        encoded = tokenizer(texts, padding=True, return_tensors="pt")
        np.save(out / f"{split}_labels.npy", labels)
        for name in names:
            np.save(out / f"{split}_{name}.npy", encoded[name].numpy())
    torch.onnx.export(
        Probabilities(model).eval(),
        tuple(encoded[name][:2] for name in names),
        out / "model.onnx",
        input_names=names,
        output_names=["score"],
        dynamic_axes={name: {0: "batch", 1: "length"} for name in names} | {"score": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    make(Path(sys.argv[1]), Path(sys.argv[2]))
