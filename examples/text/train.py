"""Distils a BERT that was fine-tuned on Banking77 into light.onnx and full.onnx, with vocab.txt.

Banking77 is by I. Casanueva, T. Temčinas, D. Gerz, M. Henderson and I. Vulić (PolyAI, 2020).
Only its training part is read here; evaluate.py reads the test part.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MAX_TOKENS = 64
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
BATCH = 64
TEMPERATURE = 2.0


def masked_mean(tokens: Tensor, mask: Tensor) -> Tensor:
    weights = mask.unsqueeze(-1).float()
    return (tokens * weights).sum(1) / weights.sum(1)


class Light(nn.Module):
    """The mean of a text's word pieces, and one dense layer."""

    def __init__(self, pieces: Tensor, classes: int) -> None:
        super().__init__()
        self.pieces = nn.Parameter(pieces[:, :48].clone())
        self.head = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, classes))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = functional.embedding(input_ids, self.pieces)
        logits: Tensor = self.head(masked_mean(tokens, attention_mask))
        return logits


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before = nn.LayerNorm(width)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.dense = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        normal = self.before(tokens)
        query, key, value = (
            part(normal).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, bias)
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        result: Tensor = tokens + self.dense(tokens)
        return result


class Full(nn.Module):
    """A Transformer encoder of two layers."""

    def __init__(self, pieces: Tensor, classes: int) -> None:
        super().__init__()
        self.pieces = nn.Parameter(pieces[:, :96].clone())
        self.places = nn.Parameter(0.02 * torch.randn(MAX_TOKENS, 96))
        self.blocks = nn.ModuleList(Block(96, heads=3) for _ in range(2))
        self.head = nn.Sequential(nn.LayerNorm(96), nn.Linear(96, classes))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = functional.embedding(input_ids, self.pieces) + self.places[: input_ids.shape[1]]
        bias = (1.0 - attention_mask[:, None, None, :].float()) * -10000.0
        for block in self.blocks:
            tokens = block(tokens, bias)
        logits: Tensor = self.head(masked_mean(tokens, attention_mask))
        return logits


def batches_of_like_length(mask: Tensor) -> list[tuple[Tensor, int]]:
    """The rows of each batch, and the length of its longest."""
    lengths = mask.sum(1)
    order = (lengths + 4 * torch.rand(len(lengths))).argsort()
    batches = torch.split(order, BATCH)
    return [(batches[i], int(lengths[batches[i]].max())) for i in torch.randperm(len(batches))]


def distil(
    student: nn.Module, ids: Tensor, mask: Tensor, labels: Tensor, taught: Tensor, epochs: int
) -> None:
    optimizer = torch.optim.AdamW(student.parameters(), weight_decay=0.05, fused=True)
    steps = epochs * -(-len(ids) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, steps, pct_start=0.1)
    soft = (taught / TEMPERATURE).softmax(-1)
    for _ in range(epochs):
        for rows, length in batches_of_like_length(mask):
            seen = mask[rows, :length] * (torch.rand(len(rows), length) > 0.1)
            seen[:, 0] = 1  # A tenth of the pieces are hidden, but never [CLS].
            logits = student(ids[rows, :length], seen)
            loss = TEMPERATURE**2 * functional.cross_entropy(logits / TEMPERATURE, soft[rows])
            loss = loss + functional.cross_entropy(logits, labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()


def export(student: nn.Module, ids: Tensor, mask: Tensor, path: Path) -> None:
    names = ["input_ids", "attention_mask"]
    axes = {name: {0: "batch", 1: "length"} for name in names} | {"logits": {0: "batch"}}
    torch.onnx.export(
        student.eval(),
        (ids[:2], mask[:2]),
        path,
        input_names=names,
        output_names=["logits"],
        dynamic_axes=axes,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train.csv and categories.json")
    parser.add_argument("teacher", type=Path, help="a Hugging Face folder, with its tokenizer")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent)
    parser.add_argument("--epochs", type=int, default=12)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    intents = json.loads((arguments.data / "categories.json").read_text())
    train = pd.read_csv(arguments.data / "train.csv")
    labels = torch.tensor([intents.index(name) for name in train.category])
    tokenizer = AutoTokenizer.from_pretrained(arguments.teacher)
    teacher = AutoModelForSequenceClassification.from_pretrained(arguments.teacher).eval()
    encoded = tokenizer(
        list(train.text), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
    )
    ids, mask = encoded["input_ids"], encoded["attention_mask"]
    taught = torch.zeros(len(ids), len(intents))
    with torch.no_grad(), torch.autocast("cpu"):
        for rows, length in batches_of_like_length(mask):
            taught[rows] = teacher(ids[rows, :length], mask[rows, :length]).logits.float()

    # The students keep the pieces that training saw, and single characters to spell other words.
    letters = [piece for c in map(chr, range(33, 127)) for piece in (c, f"##{c}")]
    spare = [i for piece, i in tokenizer.get_vocab().items() if piece in letters + SPECIAL]
    kept = torch.tensor(sorted({*ids.flatten().tolist(), *spare}))
    ids = torch.searchsorted(kept, ids)
    vocabulary = tokenizer.convert_ids_to_tokens(kept.tolist())
    (arguments.output / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    (arguments.output / "intents.json").write_text(json.dumps(intents, indent=0) + "\n")

    # Their embeddings start as the principal components of the teacher's.
    pieces = teacher.get_input_embeddings().weight.detach()[kept]
    pieces = pieces - pieces.mean(0)
    pieces = pieces @ torch.linalg.svd(pieces, full_matrices=False).Vh.T
    pieces = 0.3 * pieces / pieces[:, :96].std()
    for name, kind, repeats in [("light", Light, 2), ("full", Full, 1)]:
        student = kind(pieces, len(intents))
        distil(student, ids, mask, labels, taught, repeats * arguments.epochs)
        export(student, ids, mask, arguments.output / f"{name}.onnx")


if __name__ == "__main__":
    main()
