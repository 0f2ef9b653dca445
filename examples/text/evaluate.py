"""Decides every message of Banking77's test part, beside a plain baseline."""

import argparse
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

HERE = Path(__file__).resolve().parent
RISKY = "stolen|compromised|not_recognised"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train.csv and test.csv")
    parser.add_argument("--tael", type=Path, default=HERE.parents[1] / "build/bin/tael")
    arguments = parser.parse_args()
    train, test = (pd.read_csv(arguments.data / f"{part}.csv") for part in ("train", "test"))
    is_risky = test.category.str.contains(RISKY).to_numpy()

    def tael(command: str, subject: Path) -> str:
        words = [arguments.tael, command, subject, arguments.data / "test.csv"]
        return subprocess.check_output(words, text=True)

    def report(name: str, intents: object, flagged: object = None) -> None:
        named = pd.Series(intents)
        flags = np.asarray(named.str.contains(RISKY) if flagged is None else flagged)
        figures = [(named == test.category).mean(), flags[is_risky].mean(), is_risky[flags].mean()]
        print(f"  {name:<28}", *(f"{figure:.1%}" for figure in figures))

    print(f"Of {len(test):,} messages: intents right, risky ones flagged, and flags that are right")
    baseline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LinearSVC(random_state=0))
    report("TF-IDF and a linear SVM", baseline.fit(train.text, train.category).predict(test.text))
    labels = np.array(json.loads((HERE / "intents.json").read_text()))
    for model in ("light", "full"):
        chances = pd.read_csv(io.StringIO(tael("score", HERE / f"{model}.json")))
        report(f"The {model} model", labels[chances.to_numpy().argmax(1)])
    answers = [json.loads(line) for line in tael("decide", HERE).splitlines()]
    report(
        "The decision",
        [answer["scores"]["intent"]["label"] for answer in answers],
        [answer["outcome"] == "escalate" for answer in answers],
    )


if __name__ == "__main__":
    main()
