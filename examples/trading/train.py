"""Trains model.onnx on order-book snapshots: python train.py book_top10.csv.gz."""

import copy
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

LEVELS = 5
WINDOW = 32
HORIZON = 10  # Snapshots ahead.


def read_ticks(path: str) -> tuple[Tensor, NDArray[Any]]:
    """Each tick is the book's best levels, then the change of the mid price since the last."""
    book = pd.read_csv(path).sort_values("timestamp_ms", kind="stable")
    sides = ["bid_price", "bid_size", "ask_price", "ask_size"]
    levels = book[[f"{side}_{level + 1}" for level in range(LEVELS) for side in sides]]
    mid = (book["bid_price_1"] + book["ask_price_1"]) / 2
    ticks = levels.assign(mid_change=mid.diff().fillna(0))
    return torch.tensor(ticks.to_numpy(np.float32)), mid.to_numpy()


def describe(ticks: Tensor) -> Tensor:
    """Features that do not depend on the price's level. They are part of the exported model."""
    bids, bid_sizes, asks, ask_sizes = (ticks[..., side:-1:4] for side in range(4))
    mid = (bids[..., :1] + asks[..., :1]) / 2
    distances = torch.tanh(torch.cat([mid - bids, asks - mid], -1))
    sizes = torch.log(1 + torch.cat([bid_sizes, ask_sizes], -1))
    return torch.cat([distances, sizes, torch.tanh(10 * ticks[..., -1:])], -1)


class Direction(nn.Module):
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.mean, self.deviation = features.mean(0), features.std(0)
        self.lstm = nn.LSTM(features.shape[1], 16, batch_first=True)
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(16, 1)

    def standardised(self, ticks: Tensor) -> Tensor:
        return (describe(ticks) - self.mean) / self.deviation

    def forward(self, book: Tensor) -> Tensor:
        states = self.lstm(self.dropout(self.standardised(book)))[0]
        return torch.sigmoid(self.head(states[:, -1]))


def main(path: str) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    ticks, mid = read_ticks(path)
    times = np.arange(WINDOW - 1, len(mid) - HORIZON)
    times = times[np.abs(mid[times + HORIZON] - mid[times]) > 1e-6]
    rose = np.roll(mid, -HORIZON) > mid

    # In order of time, with gaps so that no label looks into the next part.
    first, second = int(0.6 * len(mid)), int(0.75 * len(mid))
    train = times[times < first - HORIZON]
    valid = times[(times >= first) & (times < second - HORIZON)]
    test = times[times >= second]
    model = Direction(describe(ticks[:first]))

    def windows(ends: NDArray[Any]) -> Tensor:
        return ticks[ends[:, None] + np.arange(1 - WINDOW, 1)]

    def auc(ends: NDArray[Any]) -> float:
        with torch.no_grad():
            return float(roc_auc_score(rose[ends], model.eval()(windows(ends))[:, 0]))

    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.05)
    best, best_weights = 0.0, model.state_dict()
    for _ in range(15):
        model.train()
        for batch in torch.split(torch.randperm(len(train)), 64):
            ends = train[batch.numpy()]
            labels = torch.tensor(rose[ends], dtype=torch.float32)
            optimizer.zero_grad()
            loss: Any = nn.functional.binary_cross_entropy(model(windows(ends))[:, 0], labels)
            loss.backward()
            optimizer.step()
        if (reached := auc(valid)) > best:
            best, best_weights = reached, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)

    features = model.standardised(ticks).numpy()
    baseline = LogisticRegression(max_iter=1000).fit(features[train], rose[train])
    plain = roc_auc_score(rose[test], baseline.decision_function(features[test]))
    print(f"{len(train)} ticks to train, {len(valid)} to stop, {len(test)} to test")
    print(f"AUC of logistic regression on the last tick: {plain:.3f}")
    print(f"AUC of the LSTM on the last {WINDOW}: {auc(test):.3f}")

    torch.onnx.export(
        model.eval(),
        (windows(test[:1]),),
        Path(__file__).with_name("model.onnx"),
        input_names=["book"],
        output_names=["rise"],
        dynamic_axes={"book": {0: "batch", 1: "ticks"}, "rise": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main(sys.argv[1])
