"""Makes up card holders, and writes reference.csv: those of them who only just pass.

A lender would freeze a sample of its own applicants. Reasons are measured against that group.
"""

import argparse
import random
from collections.abc import Iterator
from itertools import islice
from math import log
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
DELAYS = ["PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"]
JUST_PASSING = (530, 545)  # In points.
GROUP_SIZE = 32


def card_holders(seed: int) -> Iterator[dict[str, int]]:
    chance = random.Random(seed)
    while True:
        limit = 10_000 * chance.choice([2, 3, 5, 8, 10, 14, 20, 28, 36, 50])
        used, lateness = chance.random(), chance.choice([0, 0, 0, 0.1, 0.6])
        pays_in_full = lateness == 0 and chance.random() < 0.4
        holder = {"LIMIT_BAL": limit}
        delays = [-1 if pays_in_full else 2 * (chance.random() < lateness) for _ in DELAYS]
        bills = [limit * used * chance.uniform(0.8, 1) / (6 if pays_in_full else 1) for _ in DELAYS]
        holder |= dict(zip(DELAYS, delays, strict=True))
        holder |= {f"BILL_AMT{month}": round(bill) for month, bill in enumerate(bills, 1)}
        for month, (bill, delay) in enumerate(zip(bills, delays, strict=True), 1):
            share = 1 if pays_in_full else 0 if delay else chance.uniform(0.03, 0.1)
            holder[f"PAY_AMT{month}"] = round(bill * share)
        yield holder


def main() -> None:
    import pandas as pd
    from xgboost import Booster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=FOLDER / "reference.csv")
    output = parser.parse_args().output

    holders = pd.DataFrame(islice(card_holders(seed=0), 2000))
    margins = Booster(model_file=FOLDER / "model.json").inplace_predict(
        holders, predict_type="margin"
    )
    points = 600 - 20 / log(2) * (log(50) + margins)
    passing = holders[(points >= JUST_PASSING[0]) & (points < JUST_PASSING[1])]
    passing.head(GROUP_SIZE).to_csv(output, index=False)


if __name__ == "__main__":
    main()
