"""Trains the three models on features and tensors from `tael backfill`, and tests them.

The payments are simulated: see "Reproducible Machine Learning for Credit Card Fraud Detection", by
Y.-A. Le Borgne, W. Siblini, B. Lebichot and G. Bontempi (2022).
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn
from xgboost import XGBClassifier

HERE = Path(__file__).resolve().parent
REPORTING_DELAY = pd.Timedelta(days=7)
# In days from the start. The first two weeks only fill the windows. The forest learns from later
# payments than the network, and the test begins once the last of their frauds has been reported.
PERIODS = {"network": range(14, 33), "forest": range(33, 46), "test": range(53, 60)}
# All frauds are used, and this share of the other payments, which then weigh more.
KEPT = {"network": 0.05, "forest": 0.06, "test": 0.2}
NEAR, FAR, WIDTH, HIDDEN = 20, 9, 64, 32


class GraphSage(nn.Module):
    """Two layers that average over neighbours, read out at the card and at the terminal."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(2 * WIDTH, HIDDEN)
        self.second = nn.Linear(2 * HIDDEN, HIDDEN)
        self.head = nn.Sequential(nn.Linear(2 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    @staticmethod
    def mean(rows: Tensor, mask: Tensor) -> Tensor:
        """Empty slots are all zeros, so only the count needs the mask."""
        return rows.sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)

    @classmethod
    def near_and_far(cls, nodes: Tensor, mask: Tensor) -> Tensor:
        far = nodes[:, NEAR:].reshape(-1, NEAR, FAR, WIDTH)
        return torch.cat(
            [nodes[:, :NEAR], cls.mean(far, mask[:, NEAR:].reshape(-1, NEAR, FAR))], -1
        )

    def margin(self, joined: Tensor, mask: Tensor) -> Tensor:
        mask = mask[:, :NEAR].reshape(-1, 2, NEAR // 2)
        near = self.first(joined).relu().reshape(-1, 2, NEAR // 2, HIDDEN) * mask.unsqueeze(-1)
        seeds = torch.cat([near[:, :, 0], self.mean(near[:, :, 1:], mask[:, :, 1:])], -1)
        result: Tensor = self.head(self.second(seeds).relu().flatten(1))
        return result

    def forward(self, nodes: Tensor, mask: Tensor) -> Tensor:
        return self.margin(self.near_and_far(nodes, mask), mask).sigmoid()


class Habits(nn.Module):
    """A GRU over a card's latest payments, of which the last is the one to judge."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.GRU(3, 16, batch_first=True)
        self.head = nn.Linear(16, 1)

    def margin(self, values: Tensor, ages: Tensor, mask: Tensor) -> Tensor:
        steps = torch.stack([values[..., 0] - 4, (ages / 86400 + 1).log(), mask], -1)
        result: Tensor = self.head(self.layer(steps * mask.unsqueeze(-1))[0][:, -1])
        return result

    def forward(self, values: Tensor, ages: Tensor, mask: Tensor) -> Tensor:
        return self.margin(values, ages, mask).sigmoid()


def choose_rows(payments: pd.DataFrame) -> pd.DataFrame:
    day = (payments.time - payments.time.min().normalize()).dt.days
    luck = np.random.default_rng(0).random(len(payments))
    parts = [
        payments[day.isin(days) & (payments.fraud | (luck < KEPT[period]))].assign(period=period)
        for period, days in PERIODS.items()
    ]
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(weight=np.where(rows.fraud, 1, 1 / rows.period.map(KEPT)))


def backfill(tael: Path, payments: pd.DataFrame, rows: pd.DataFrame, work: Path) -> pd.DataFrame:
    """The features of the rows. Their tensors are left in `work`."""
    reported = payments[payments.fraud].assign(time=payments.time + REPORTING_DELAY)
    for name, table in [("payments", payments), ("chargebacks", reported)]:
        table.to_csv(work / f"{name}.csv", index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    rows.id.to_csv(work / "ids.txt", index=False, header=False)
    # There are no models yet, so this folder stops at the features.
    features = (HERE / "decision.yaml").read_text().split("\nmodels:")[0]
    (work / "folder").mkdir()
    (work / "folder/decision.yaml").write_text(features + "\notherwise: approve\n")
    command = "folder payments.csv --events chargebacks=chargebacks.csv --only ids.txt"
    outputs = "-o features.csv --tensors ."
    subprocess.run([tael, "backfill", *command.split(), *outputs.split()], cwd=work, check=True)
    return pd.read_csv(work / "features.csv").drop(columns="id")


def fit(network: nn.Module, margin: Callable[[Tensor], Tensor], rows: pd.DataFrame) -> None:
    """`margin` gives the network's for some rows, by their places."""
    fraud = torch.tensor(rows.fraud.to_numpy(), dtype=torch.float32).unsqueeze(1)
    own = torch.tensor(np.flatnonzero(rows.period == "network"))
    batches = [b for _ in range(30) for b in torch.split(own[torch.randperm(len(own))], 128)]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        nn.BCEWithLogitsLoss()(margin(batch), fraud[batch]).backward()
        optimizer.step()
        schedule.step()
    network.requires_grad_(False)


def export(network: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    torch.onnx.export(
        network,
        tuple(tensor[:2] for tensor in inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["score"],
        dynamic_axes={name: {0: "batch"} for name in [*inputs, "score"]},
        dynamo=False,
    )


def train_habits(work: Path, rows: pd.DataFrame, path: Path) -> NDArray[np.float32]:
    """Returns its score for every row."""
    parts = ("values", "ages", "mask")
    inputs = {part: torch.tensor(np.load(work / f"recent.{part}.npy")) for part in parts}
    network = Habits()
    fit(network, lambda at: network.margin(*(tensor[at] for tensor in inputs.values())), rows)
    export(network, inputs, path)
    return np.asarray(network(**inputs).numpy().ravel())


def train_network(work: Path, rows: pd.DataFrame, path: Path) -> NDArray[np.float32]:
    """Returns its score for every row."""
    nodes = np.load(work / "around.nodes.npy", mmap_mode="r")
    mask = torch.tensor(np.load(work / "around.mask.npy"))
    parts = (slice(first, first + 1024) for first in range(0, len(rows), 1024))
    joined = torch.cat([GraphSage.near_and_far(torch.tensor(nodes[at]), mask[at]) for at in parts])
    own = torch.tensor(np.flatnonzero(rows.period == "network"))

    # It learns on standardised columns, and the scaling is then folded into its first layer.
    centre, spread = joined[own].mean((0, 1)), joined[own].std((0, 1)) + 0.1
    network = GraphSage()
    fit(network, lambda at: network.margin((joined[at] - centre) / spread, mask[at]), rows)
    network.first.weight /= spread
    network.first.bias.sub_(network.first.weight @ centre)
    export(network, {"nodes": torch.tensor(nodes[:2]), "mask": mask}, path)
    return np.asarray(network.margin(joined, mask).sigmoid().numpy().ravel())


def train_forest(features: pd.DataFrame, rows: pd.DataFrame) -> XGBClassifier:
    own = rows.period == "forest"
    forest = XGBClassifier(n_estimators=100, max_depth=3, learning_rate=0.1, n_jobs=1)
    return forest.fit(features[own], rows.fraud[own], sample_weight=rows.weight[own])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the simulated transactions, as CSV in time order")
    parser.add_argument("--tael", type=Path, default=HERE.parents[1] / "build/bin/tael")
    parser.add_argument("--output", type=Path, default=HERE)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    names = {"TRANSACTION_ID": "id", "TX_DATETIME": "time", "CUSTOMER_ID": "card"}
    names |= {"TERMINAL_ID": "terminal", "TX_AMOUNT": "amount", "TX_FRAUD": "fraud"}
    payments = pd.read_csv(arguments.data, usecols=names).rename(columns=names)
    payments = payments.astype({"time": "datetime64[s]", "fraud": bool})
    rows = choose_rows(payments)
    with tempfile.TemporaryDirectory() as work:
        windows = backfill(arguments.tael.resolve(), payments, rows, Path(work))
        network_score = train_network(Path(work), rows, arguments.output / "sage.onnx")
        habits_score = train_habits(Path(work), rows, arguments.output / "gru.onnx")
    windows["amount"] = rows.amount
    choices = {
        "the windows": windows,
        "those and GraphSAGE": windows.assign(network_score=network_score),
        "those and the GRU": windows.assign(habits_score=habits_score),
        "all three": windows.assign(network_score=network_score, habits_score=habits_score),
    }
    scores = {
        "The amount alone": rows.amount.to_numpy(),
        "GraphSAGE alone": network_score,
        "The GRU alone": habits_score,
    }
    for name, features in choices.items():
        forest = train_forest(features, rows)
        scores[f"A forest on {name}"] = forest.predict_proba(features)[:, 1]
    forest.save_model(arguments.output / "forest.ubj")

    test = rows[rows.period == "test"]
    print(f"AUC and average precision, on {test.fraud.sum()} frauds in {len(test):,} payments")
    for name, score in scores.items():
        measures = (roc_auc_score, average_precision_score)
        figures = [
            each(test.fraud, score[test.index], sample_weight=test.weight) for each in measures
        ]
        print(f"  {name:<32} {figures[0]:.3f}  {figures[1]:.3f}")


if __name__ == "__main__":
    main()
