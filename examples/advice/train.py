"""Trains advisor.onnx, a Transformer that proposes weights over asset classes.

It learns to maximise mean-variance utility for simulated clients, whose aversion to risk it must
infer, on the real returns up to the end of 2017.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from clients import HISTORY, MONTHS, QUESTIONS, simulate
from market import FUNDS, monthly_returns
from torch import Tensor, nn

WIDTH = 48
STEPS = 600
BATCH = 128
SPREAD = 0.01  # A charge on the sum of squared weights, as ten years say little about means.


class Advisor(nn.Module):
    """Reads a token for each answer and for each month."""

    def __init__(self) -> None:
        super().__init__()
        self.answers = nn.Parameter(torch.randn(len(QUESTIONS), WIDTH))
        self.month = nn.Linear(3, WIDTH)
        self.places = nn.Parameter(0.1 * torch.randn(len(QUESTIONS) + MONTHS, WIDTH))
        layer = nn.TransformerEncoderLayer(
            WIDTH, 3, 2 * WIDTH, dropout=0, batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(FUNDS)), nn.Softmax(-1))

    def forward(self, answers: Tensor, history: Tensor) -> Tensor:
        centred = answers / torch.tensor(list(QUESTIONS.values())) - 0.6
        months = history.reshape(-1, MONTHS, 3) * torch.tensor([20, 20, 0.5])
        tokens = torch.cat([centred.unsqueeze(-1) * self.answers, self.month(months)], 1)
        weights: Tensor = self.head(self.encoder(tokens + self.places).mean(1))
        return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", type=Path, help="CSV of daily adjusted closes, by Date and fund")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("advisor.onnx"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    def tensor(values: object) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32)

    returns, _ = monthly_returns(arguments.prices)
    covariance = tensor(12 * returns.cov())
    # Half of each expected return is its history, and half what its exposure to stocks would earn.
    history = tensor(12 * returns.mean() - 12 * returns.cash.mean())
    expected = (history + history[0] * covariance[0] / covariance[0, 0]) / 2

    clients, aversions = simulate(STEPS * BATCH, seed=0)
    columns = [tensor(clients[list(QUESTIONS)]), tensor(clients[HISTORY]), tensor(aversions)]
    batches = [torch.split(each, BATCH) for each in columns]
    advisor = Advisor()
    optimizer = torch.optim.AdamW(advisor.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, STEPS)
    for answers, behaviour, aversion in zip(*batches, strict=True):
        weights = advisor(answers, behaviour)
        variance = (weights @ covariance * weights).sum(1)
        utility = weights @ expected - aversion / 2 * variance - SPREAD * weights.square().sum(1)
        optimizer.zero_grad()
        (-100 * utility.mean()).backward()
        optimizer.step()
        schedule.step()

    names = ["answers", "history", "weights"]
    torch.onnx.export(
        advisor,
        (answers, behaviour),
        arguments.output,
        input_names=names[:2],
        output_names=names[2:],
        dynamic_axes={name: {0: "batch"} for name in names},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
