"""Writes simulated clients as CSV. None of them is, or is drawn from, a real person.

Each has a hidden aversion to risk. The questionnaire is a noisy view of it, and so is a year of
behaviour: the averse sell when the market falls.
"""

import argparse
import sys

import numpy as np
import pandas as pd

# The answers to each question go from 1, the most careful, up to this.
QUESTIONS = {
    "horizon": 5,
    "loss_tolerance": 5,
    "goal": 4,
    "experience": 4,
    "income": 3,
    "savings": 3,
}
MONTHS = 12
# For each month, oldest first: the market's return, the client's net purchases as a share of the
# account, and the number of trades.
HISTORY = [f"history_{i}" for i in range(3 * MONTHS)]


def simulate(count: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """The clients, and the aversion of each."""
    random = np.random.default_rng(seed)
    appetite = random.normal(size=count)
    answers = {}
    for question, most in QUESTIONS.items():
        stated = 0.6 * appetite + 0.8 * random.normal(size=count)
        answers[question] = np.digitize(stated, np.linspace(-1.6, 1.6, most + 1)[1:-1]) + 1
    market = random.normal(0.007, 0.045, (count, MONTHS))
    flight = (1 - appetite[:, None]) * np.minimum(market, 0)
    purchases = 0.01 + flight + random.normal(0, 0.03, market.shape)
    trades = random.poisson(np.exp(0.3 * appetite[:, None] + 5 * np.abs(market)))
    history = np.stack([market, purchases, trades], axis=-1).reshape(count, -1).round(3)
    clients = pd.concat([pd.DataFrame(answers), pd.DataFrame(history, columns=HISTORY)], axis=1)
    return clients, pd.Series(6 * np.exp(-0.9 * appetite))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    count = parser.parse_args().count
    for first in range(0, count, 50_000):
        clients, _ = simulate(min(50_000, count - first), seed=1000 + first)
        clients.index = [f"client-{first + row}" for row in clients.index]
        clients.to_csv(sys.stdout, header=first == 0, index_label="id")


if __name__ == "__main__":
    main()
