"""scorecard_cases.py FOLDER: fits scorecards with the real libraries, and writes for each a folder
with its exported table, some applicants and the library's scores."""

import sys
import warnings
from pathlib import Path

import numpy as np
import optbinning
import pandas as pd
import scorecardpy
from sklearn.linear_model import LogisticRegression

JOBS = ["clerk", "self, employed", "it's mine", 'a "big" boss', "教师", "back\\slash"]


def applicants(seed):
    random, count = np.random.default_rng(seed), 1500
    frame = pd.DataFrame(
        {
            "age": random.integers(36, 150, count) / 2,  # Halves, so that rows fall on the cuts.
            "arrears": random.choice([-9, -8, 0, 1, 2, 3, 4], count),
            "job": random.choice(JOBS, count).astype(object),
            "branch": random.choice([f"branch number {i}" for i in range(40)], count),
            "product": random.integers(1, 6, count),
        }
    )
    risk = (50 - frame.age) / 20 + frame.arrears % 5 / 2 + frame.job.map(JOBS.index) / 2
    risk += frame.branch.str[-1].astype(int) % 2 + frame["product"] % 3 - 4
    frame.loc[::9, "age"] = np.nan
    frame.loc[::13, "job"] = np.nan
    return frame, (risk + random.logistic(size=count) > 0).astype(int)


def write(folder, table, rows, scores, index=False):
    folder.mkdir()
    table.to_csv(folder / "card.csv", index=index)
    rows.to_csv(folder / "rows.csv", index=False)
    np.save(folder / "scores.npy", np.asarray(scores, float))


def fit_optbinning(frame, bad, special_codes=None, digits=8, **options):
    process = optbinning.BinningProcess(
        list(frame), categorical_variables=["job", "branch", "product"], special_codes=special_codes
    )
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = optbinning.Scorecard(
        process,
        LogisticRegression(),
        scaling_method="pdo_odds",
        scaling_method_params=scaling,
        **options,
    )
    return card.fit(
        frame, bad, metric_special="empirical", metric_missing="empirical", show_digits=digits
    )


def write_optbinning(folder):
    frame, bad = applicants(0)
    rows = pd.concat([applicants(1)[0], frame.assign(age=frame.age + 0.25)], ignore_index=True)
    card = fit_optbinning(frame, bad)
    write(folder / "optbinning", card.table(), rows, card.score(rows), index=True)
    write(folder / "optbinning-detailed", card.table("detailed"), rows, card.score(rows))
    table = card.table().copy()
    table["Bin"] = [b if isinstance(b, str) else list(b) for b in table["Bin"]]
    write(folder / "optbinning-lists", table, rows, card.score(rows))

    # With the default two digits, only a row that lies off the cuts has a certain bin.
    card = fit_optbinning(frame, bad, digits=2)
    between = rows.assign(age=rows.age + 0.1)
    write(folder / "optbinning-rounded", card.table(), between, card.score(between))
    write(folder / "refused-on-a-cut", card.table(), rows, card.score(rows))

    card = fit_optbinning(frame, bad, [-9, -8], rounding=True, intercept_based=True)
    write(folder / "refused-intercept", card.table(), rows, card.score(rows))
    table = card.table("detailed").reset_index(drop=True)
    table.loc[len(table), ["Variable", "Points"]] = ["basepoints", np.ravel(card.intercept_)[0]]
    write(folder / "refused-special", table, rows, card.score(rows))
    table = card.table().reset_index(drop=True)
    table.loc[(table.Variable == "arrears") & (table.Bin.astype(str) == "Special"), "Bin"] = (
        "[-9, -8]"
    )
    table.loc[len(table)] = ["basepoints", "", np.ravel(card.intercept_)[0]]
    write(folder / "optbinning-completed", table, rows, card.score(rows))

    card = fit_optbinning(frame.astype({"job": "category", "branch": "category"}), bad)
    write(folder / "optbinning-categoricals", card.table(), rows, card.score(rows))


def write_scorecardpy(folder):
    frame, bad = applicants(0)
    rows = applicants(1)[0]
    special = {"arrears": [-9, -8]}
    bins = scorecardpy.woebin(frame.assign(bad=bad), "bad", special_values=special, no_cores=1)
    woe = scorecardpy.woebin_ply(frame, bins, no_cores=1)
    model = LogisticRegression().fit(woe, bad)
    for name, spread in [("scorecardpy", False), ("scorecardpy-spread", True)]:
        card = scorecardpy.scorecard(bins, model, woe.columns, basepoints_eq0=spread)
        scores = scorecardpy.scorecard_ply(rows, card).score
        write(folder / name, pd.concat(card), rows, scores, index=spread)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write_optbinning(Path(sys.argv[1]))
    write_scorecardpy(Path(sys.argv[1]))
