"""A real cluster of two executors gives the bits of one process."""

import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from program import ROOT

import tael

pytestmark = pytest.mark.long

CREDIT = ROOT / "examples/credit"
PAYMENTS = """
event: payments
inputs: {card: string, shop: string, amount: number, time: timestamp}
events:
  chargebacks: {card: string, time: timestamp}
features:
  count_1d: {count: payments, by: card, window: 1d}
  mean_here: {mean: amount, by: [shop, card], window: 7d, include_current: false}
  charged: {count: chargebacks, by: card, window: 7d}
outcomes: [approve, review]
rules: [{name: busy, when: count_1d > 3, then: review}]
otherwise: approve
outputs: {payments: count_1d}
"""


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    pyspark = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    scratch = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_WORKER_DIR", str(scratch))
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", os.path.dirname(os.path.dirname(tael.__file__)))
        settings = {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.local.dir": str(scratch),
            "spark.sql.warehouse.dir": str(scratch),
            "spark.sql.shuffle.partitions": "3",
            "spark.sql.session.timeZone": "Asia/Tokyo",
            "spark.sql.execution.arrow.maxRecordsPerBatch": "500",
        }
        builder = pyspark.SparkSession.builder.master("local-cluster[2,1,1024]")
        session = builder.config(map=settings).getOrCreate()
        yield session
        session.stop()


def spread(spark, frame, folder):
    """The frame in several partitions, in its own order."""
    folder.mkdir()
    for part, first in enumerate(range(0, len(frame), len(frame) // 2)):
        frame[first : first + len(frame) // 2].to_parquet(
            folder / f"{part}.parquet", coerce_timestamps="us", index=False
        )
    parts = [spark.read.parquet(str(path)) for path in sorted(folder.iterdir())]
    return parts[0].union(parts[1])


def assert_same(distributed, alone):
    together = distributed.toArrow().to_pandas().sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(together, alone, check_dtype=False, check_exact=True)


def test_scores_and_sparks_own_folder(spark, tmp_path):
    from tael import spark as on_spark

    rows = pd.read_csv(CREDIT / "reference.csv").sample(4000, replace=True, random_state=0)
    rows = rows.reset_index(drop=True).assign(id=np.arange(4000))
    frame = spread(spark, rows, tmp_path / "rows")
    alone = tael.score(CREDIT / "model.json", rows, id="id")
    assert_same(on_spark.score(frame, CREDIT / "model.json", id="id"), alone)
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # With the driver.

    frame.write.partitionBy("PAY_0").parquet(str(tmp_path / "written"))
    scored = tael.score(CREDIT / "model.json", tmp_path / "written", id="id")
    pd.testing.assert_frame_equal(
        scored.sort_values("id", ignore_index=True), alone, check_exact=True
    )


def test_history_is_split_by_key(spark, tmp_path):
    from tael import spark as on_spark

    folder = tmp_path / "payments"
    folder.mkdir()
    (folder / "decision.yaml").write_text(PAYMENTS)
    random = np.random.default_rng(0)

    def times(count):  # Whole hours, so that many are equal.
        return pd.to_datetime(
            1_767_225_600 + 3600 * random.integers(0, 500, count), unit="s", utc=True
        )

    history = pd.DataFrame(
        {
            "id": np.arange(3000),
            "card": random.integers(0, 40, 3000),
            "shop": random.choice(["a", "b"], 3000),
            "amount": random.random(3000) * 100,
            "time": times(3000),
        }
    )
    events = pd.DataFrame({"card": random.integers(0, 40, 200).astype(str), "time": times(200)})
    frame = spread(spark, history, tmp_path / "history")
    features = on_spark.backfill(
        frame, folder, id="id", events={"chargebacks": spread(spark, events, tmp_path / "events")}
    )
    alone = tael.backfill(folder, history, events={"chargebacks": events})
    assert alone["charged"].max() > 0
    assert_same(features, alone)

    in_order = tael.Decision(folder).decide(history.sort_values("time", kind="stable")).sort_index()
    assert in_order["outcome"].nunique() == 2
    assert_same(on_spark.decide(frame, folder, id="id"), in_order)

    (folder / "decision.yaml").write_text(PAYMENTS.replace("[shop, card]", "shop"))
    with pytest.raises(tael.InputError, match=r"cannot be split by key.*'mean_here'"):
        on_spark.backfill(frame, folder, id="id")
