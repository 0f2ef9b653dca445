"""Sweeps the questionnaire for breaches, and back-tests simulated clients on real returns."""

import argparse
import itertools
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from clients import QUESTIONS, simulate
from market import FUNDS, monthly_returns

HERE = Path(__file__).resolve().parent
EQUITY = ["large_stocks", "small_stocks", "emerging_stocks", "property"]
CRASH_LOSS = pd.Series([0.5, 0.55, 0.6, 0.65, 0.3, 0.05, 0.15, 0.1, 0], index=list(FUNDS))
MOST_EQUITY = {1: 0.10, 2: 0.30, 3: 0.50, 4: 0.70, 5: 0.90}
MOST_LOSS = {1: 0.11, 2: 0.22, 3: 0.31, 4: 0.40, 5: 0.48}


def advise(tael: Path, folder: Path, clients: pd.DataFrame) -> pd.DataFrame:
    """Each client's weights, risk class, and the limits that bound."""
    lines = subprocess.check_output(
        [tael, "decide", folder, "-"], input=clients.to_csv(index=False), text=True
    )
    return pd.DataFrame(
        each["portfolio"]["weights"] | each["outputs"] | {"bound": each["portfolio"]["bound"]}
        for each in map(json.loads, lines.splitlines())
    )


def excesses(clients: pd.DataFrame, advice: pd.DataFrame) -> pd.DataFrame:
    """How far each portfolio is beyond each limit, worked out again from the policy."""
    weights = advice[list(FUNDS)]
    equity = weights[EQUITY].sum(axis=1)
    points = clients[list(QUESTIONS)].sum(axis=1)
    risk_class = np.minimum(np.digitize(points, [11, 14, 17, 20]) + 1, clients.loss_tolerance + 1)
    complex_assets = weights[["emerging_stocks", "property", "high_yield"]]
    return pd.DataFrame(
        {
            "total": (weights.sum(axis=1) - 1).abs(),
            "short sale": -weights.min(axis=1),
            "equity": equity - risk_class.map(MOST_EQUITY),
            "crash_loss": weights @ CRASH_LOSS - risk_class.map(MOST_LOSS),
            "short_horizon": (equity + weights.long_bonds - 0.2).where(clients.horizon == 1),
            "inexperience": complex_assets.max(axis=1).where(clients.experience == 1),
            "concentration": weights.drop(columns=["bonds", "cash"]).max(axis=1) - 0.4,
            "cash_reserve": (0.15 - weights.cash).where(clients.savings == 1),
        }
    )


def sweep(tael: Path, folder: Path) -> None:
    """Every set of answers, with a calm history, a fearful one, and one drawn by chance."""
    answers = pd.DataFrame(
        itertools.product(*(range(1, most + 1) for most in QUESTIONS.values())), columns=QUESTIONS
    )
    drawn, aversion = simulate(len(answers), seed=1)
    histories = drawn.drop(columns=QUESTIONS)
    extremes = [histories.iloc[[row]] for row in (aversion.argmin(), aversion.argmax())]
    parts = [answers.merge(history, how="cross") for history in extremes]
    clients = pd.concat([*parts, answers.join(histories)], ignore_index=True)
    advice = advise(tael, folder, clients)

    breaches = (excesses(clients, advice) > 1e-10).any(axis=1).sum()
    print(f"{len(clients):,} portfolios, {breaches} in breach")
    equity = advice[EQUITY].sum(axis=1).groupby(advice.risk_class).mean()
    print("Mean equity share by risk class:", *(f"{share:.0%}" for share in equity))
    for limit, count in advice.bound.explode().value_counts().items():
        print(f"  {limit} bound {count / len(advice):.1%}")


def compress(tael: Path, folder: Path) -> Path:
    """Makes a copy of the example whose model is an INT8 engine."""
    folder.mkdir()
    simulate(2000, seed=2)[0].to_csv(folder / "sample.csv", index=False)
    flags = ["--precision", "int8", "--data", "sample.csv", "-o", "advisor.tael"]
    build = [tael.resolve(), "build", HERE / "advisor.onnx"]
    subprocess.run([*map(str, build), *flags], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    policy = Path(shutil.copy(HERE / "decision.yaml", folder))
    policy.write_text(policy.read_text().replace("advisor.onnx", "advisor.tael"))
    return folder


def back_test(tael: Path, compressed: Path, prices: Path) -> None:
    """Each client holds the advised weights, rebalanced monthly and free of costs."""
    _, returns = monthly_returns(prices)
    clients, _ = simulate(5000, seed=3)
    full, small = (advise(tael, folder, clients) for folder in (HERE, compressed))
    stocks = full.risk_class.map(MOST_EQUITY)
    plain = pd.DataFrame({"large_stocks": stocks, "bonds": 1 - stocks})

    def sharpe(advice: pd.DataFrame) -> pd.Series:
        weights = advice.reindex(columns=list(FUNDS), fill_value=0)
        excess = weights @ returns.T - returns.cash
        return np.sqrt(12) * excess.mean(axis=1) / excess.std(axis=1)

    months = f"{returns.index[0]:%Y-%m} to {returns.index[-1]:%Y-%m}"
    print(f"Mean Sharpe ratio of {len(clients):,} clients, {months}")
    for name, advice in [
        ("stocks and bonds by risk class", plain),
        ("FP32", full),
        ("INT8", small),
    ]:
        print(f"  {name:<31} {sharpe(advice).mean():.4f}")
    change = (sharpe(small) - sharpe(full)).abs().max()
    shift = (small[list(FUNDS)] - full[list(FUNDS)]).abs().max(axis=None)
    print(f"Largest change for one client: {change:.4f} in Sharpe ratio, {shift:.4f} in a weight")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", type=Path, nargs="?", help="as for train.py, to back-test too")
    parser.add_argument("--tael", type=Path, default=HERE.parents[1] / "build/bin/tael")
    arguments = parser.parse_args()
    sweep(arguments.tael, HERE)
    if arguments.prices:
        with tempfile.TemporaryDirectory() as work:
            compressed = compress(arguments.tael, Path(work) / "advice")
            back_test(arguments.tael, compressed, arguments.prices)


if __name__ == "__main__":
    main()
