"""The asset classes, and the real monthly returns of a fund that stands for each."""

from pathlib import Path

import pandas as pd

FUNDS = {
    "large_stocks": "SPY",
    "small_stocks": "IWM",
    "emerging_stocks": "EEM",
    "property": "VNQ",
    "high_yield": "HYG",
    "bonds": "BND",
    "long_bonds": "TLT",
    "gold": "GLD",
    "cash": "BIL",
}
LAST_TRAINING_YEAR = 2017


def monthly_returns(prices: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The months for training and those after them, from daily adjusted closes by fund."""
    closes = pd.read_csv(prices, index_col="Date", parse_dates=True)[list(FUNDS.values())]
    returns = closes.resample("ME").last().pct_change().iloc[1:-1]  # The last month is not whole.
    returns.columns = list(FUNDS)
    training = returns[returns.index.year <= LAST_TRAINING_YEAR]
    return training, returns.iloc[len(training) :]
