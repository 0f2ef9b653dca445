"""Trains model.json, which estimates the chance that a card holder defaults next month.

The data is "Default of Credit Card Clients", by I-Cheng Yeh and Che-hui Lien (2009), from the UCI
Machine Learning Repository, doi:10.24432/C55S3H.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

# Lending laws forbid or restrict deciding by these, and a lender could not give them as reasons.
LEFT_OUT = ["ID", "SEX", "MARRIAGE", "AGE", "EDUCATION"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data set as CSV, with the label last")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("model.json"))
    arguments = parser.parse_args()

    clients = pd.read_csv(arguments.data).drop(columns=LEFT_OUT)
    features, defaulted = clients.iloc[:, :-1].astype(float), clients.iloc[:, -1]
    train_x, test_x, train_y, test_y = train_test_split(
        features, defaulted, test_size=0.2, stratify=defaulted, random_state=0
    )
    baseline = make_pipeline(StandardScaler(), LogisticRegression())
    model = XGBClassifier(n_estimators=60, max_depth=4, learning_rate=0.1, n_jobs=1)

    print(f"AUC on {len(test_x):,} held-out clients, after training on {len(train_x):,}")
    for name, candidate in [("logistic regression", baseline), ("XGBoost", model)]:
        risk = candidate.fit(train_x, train_y).predict_proba(test_x)[:, 1]
        print(f"  {name:<20} {roc_auc_score(test_y, risk):.3f}")
    model.save_model(arguments.output)


if __name__ == "__main__":
    main()
