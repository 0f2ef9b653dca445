"""release_archive.py: keeps what this release stores, in tests/releases/VERSION.tar.xz.

Run it once for each release that changes a format. An archive is never made again or edited.

    engines/NAME/    model.tael, in/INPUT.npy and out/OUTPUT.npy
    decisions/NAME/  folder/, state/ as a crash left it, perhaps its key, and expected.json

tests/releases/windows/VERSION.tar.xz has busy windows, for each store and with and without a key:

    NAME/  folder/, state/, perhaps its key and Redis's dump.rdb, and expected.json
"""

import json
import shutil
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from decisions import Redis, ask, decide, forest, kill, make_folder, records
from fuzz_seeds import models
from onnx import TensorProto
from program import ROOT, Tael
from servers import Servers
from small_networks import Network, data_flags, encoder, texts

EXAMPLES = ROOT / "examples"

# Its ids and events outlast any run of the tests.
PAYMENTS = """
    name: pay
    customer: card
    inputs: {card: string, amount: number, time: timestamp}
    events: {refunds: {card: string, time: timestamp}}
    features:
      spent: {sum: amount, by: card, window: 30000d}
      refunded: {count: refunds, by: card, window: 30000d}
      band: {table: bands.csv, by: card, type: string, otherwise: none}
    models: {risk: {file: risk.ubj, points: {score: 600, odds: 50, pdo: 20}}}
    rules: [{when: risk.points < 520, then: decline, reasons_from: risk}]
    otherwise: approve
    outputs: {spent: spent, refunded: refunded, band: band}
    reasons: {large: {text: Large payments, features: [amount, spent]}}
    service: {keep_ids: 30000d}
"""

WINDOWS = """
    name: pay
    customer: card
    event: payments
    inputs: {card: string, shop: string, amount: number, time: timestamp}
    events: {refunds: {card: string, shop: string, time: timestamp}}
    features:
      count: {count: payments, by: shop, window: 30000d}
      sum: {sum: amount, by: shop, window: 30000d}
      most: {max: amount, by: shop, window: 30000d}
      faded: {sum: amount, by: shop, window: 30000d, half_life: 30d}
      cards: {distinct: card, by: shop, window: 30000d}
      spent: {sum: amount, by: card, window: 30000d}
      refunded: {count: refunds, by: shop, window: 30000d}
      usual: {mean: amount, by: [card, shop], window: 30000d, where: amount > 5}
      since: {time_since_last: payments, by: card, window: 30000d}
    otherwise: approve
    outputs:
      {n: count, s: sum, m: most, f: faded, c: cards, p: spent, r: refunded, u: usual, t: since}
    service: {keep_ids: 30000d, max_lateness: 30d}
"""


def model_files(folder):
    """Each with its inputs and the flags that build it."""
    random = np.random.default_rng(0)
    numbers, codes = random.normal(size=(5, 1)), np.arange(5)[:, None]
    both = np.hstack([numbers, codes])
    names = np.array(list("pqrst"))[:, None]
    feeds = {
        "xgboost": {"features": both},
        "xgboost-dart": {"features": both},
        "lightgbm-classes": {"features": both},
        "lightgbm-linear": {"features": both},
        "catboost": {"features": numbers, "categories": names},
        "catboost-depthwise": {"features": numbers, "categories": names},
        "dense": {"x": both, "i": codes[:, 0] % 2},
        "lstm": {"x": numbers[:, None]},
        "convolution": {"x": random.normal(size=(3, 2, 4))},
        "onnx-ml": {"x": numbers + 1, "s": np.array(list("abcab"))},
        "scorecard": {"features": np.hstack([numbers, codes % 3])},
    }
    for (name, feed), content in zip(feeds.items(), models(), strict=True):
        (folder / name).write_bytes(content)
        yield name, folder / name, feed, []

    block = encoder(folder / "encoder.onnx", fused=True)
    yield "encoder", block, texts(5), []
    for precision in ("int8", "int4"):
        loose = ["--max-shift=1", "--max-flips=1", "--max-psi=1"]
        flags = ["--precision", precision, *data_flags(folder, texts(2000)), *loose]
        yield f"encoder-{precision}", block, texts(5), flags

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "lost", "card", "##s"]
    (folder / "words.txt").write_text("\n".join(words))
    text = {"tael_text": 1, "tokenizer": "words.txt", "lowercase": True, "max_tokens": 8}
    (folder / "text.json").write_text(json.dumps(text | {"cut": "end"}))
    yield "text", folder / "text.json", {"text": np.array(["Lost cards", "card?"])}, []

    net = Network()
    rows = net.add(
        "Gather", net.weights(12, 3), net.input("ids", [], TensorProto.INT64), name="row"
    )
    net.save(folder / "rows.onnx", rows)
    inputs = {"ids": {"ids": "words.txt", "buckets": 4}}
    described = {"tael_vocabulary": 1, "network": "rows.onnx", "inputs": inputs}
    (folder / "vocabulary.json").write_text(json.dumps(described))
    yield "vocabulary", folder / "vocabulary.json", {"ids": np.array(["card", "other"])}, []


def input_flags(case):
    return [f"--input={file.stem}={file}" for file in sorted((case / "in").iterdir())]


def keep_engines(tael, scratch, into):
    for name, model, feed, flags in model_files(scratch):
        case = into / name
        (case / "in").mkdir(parents=True)
        tael("build", model, "-o", case / "model.tael", *flags)
        for port, values in feed.items():
            np.save(case / "in" / port, values)
        tael("run", case / "model.tael", *input_flags(case), "-o", case / "out")


def key_flags(case):
    return ["--key-file", case / "key"] if (case / "key").exists() else []


def keep_expectations(tael, case, requests, carries_on):
    """They come from a copy, which leaves the state as it is."""
    with tempfile.TemporaryDirectory() as scratch:
        state = shutil.copytree(case / "state", Path(scratch, "state"))
        flags = ["--state", state, *key_flags(case)]
        expected = {
            "head": tael("log", "verify", "--state", state).stdout.split()[-1],
            "records": records(tael, state, *key_flags(case)),
            "requests": requests,
            "carries_on": carries_on,
            "answers": decide(tael, case / "folder", *requests, flags=flags if carries_on else []),
        }
    (case / "expected.json").write_text(json.dumps(expected))


def keep_payments(tael, case, key=None):
    def payment(number):
        return {"card": f"c{number % 3}", "amount": 90 * number, "time": f"2025-01-{number:02}"}

    files = {"risk.ubj": forest("amount", "spent"), "bands.csv": "card,band\nc1,gold\n"}
    folder = make_folder(case / "folder", PAYMENTS, files)
    if key:
        (case / "key").write_text(key)
    flags = ["--state", case / "state", *key_flags(case)]
    with Servers(tael.path) as serve:
        server = serve(folder, *flags)
        refund = {"id": "r", "inputs": {"card": "c1", "time": "2025-01-02"}}
        assert server.post("/v1/events/refunds", refund).status == 200
        for number in range(1, 13):
            if number == 7:
                tael("log", "erase", "--customer", "c0", *flags)
            ask(server, str(number), **payment(number))
        kill(serve, server)  # The last records are not in the indexes yet.
    requests = [{"id": str(number), "inputs": payment(number)} for number in (1, 11, 13, 15)]
    keep_expectations(tael, case, requests, carries_on=True)


def keep_example(tael, case, name):
    spared = shutil.ignore_patterns("*.py", "*.md", "__pycache__")
    folder = shutil.copytree(EXAMPLES / name, case / "folder", ignore=spared)
    if name == "fraud":
        tael("backfill", folder, folder / "history.csv", "--state", case / "state")
    tael("decide", folder, folder / "request.json", "--state", case / "state")
    # Its ids and windows run out, so later answers are compared without them.
    request = json.loads((folder / "request.json").read_text())
    keep_expectations(tael, case, [request], carries_on=False)


def redis_on(folder, dump=None):
    """A Redis that keeps its data in dump.rdb, and starts from that one if it is given."""
    return Redis(folder, "--appendonly", "no", *(["--dir", dump.parent] if dump else []))


def keep_windows(tael, case, store, key):
    """Most events are at one shop. They come as history, as events of their own, and live."""

    def payment(number):
        shop = "busy" if number % 10 else f"s{number % 30}"
        time = 1_735_689_600 + 600 * number
        return {"card": f"c{number % 47}", "shop": shop, "amount": number % 89 / 4, "time": time}

    def requests(numbers):
        return [{"id": str(number), "inputs": payment(number)} for number in numbers]

    def table(numbers):
        rows = (",".join(map(str, [number, *payment(number).values()])) for number in numbers)
        return "\n".join(["id,card,shop,amount,time", *rows]).encode()

    folder = make_folder(case / "folder", WINDOWS)
    if key:
        (case / "key").write_text(key)
    with tempfile.TemporaryDirectory() as scratch, closing(redis_on(Path(scratch, "r"))) as redis:
        shared = [*key_flags(case), "--store", store, *["--redis", redis.url] * (store == "redis")]
        flags = ["--state", case / "state", *shared]
        tael("backfill", folder, "-", *flags, stdin=table(range(600)))
        tael("backfill", folder, "--events", "refunds=-", *flags, stdin=table(range(0, 600, 7)))
        decide(tael, folder, *requests(range(600, 700)), flags=flags)
        if store == "redis":
            redis("SAVE")
            shutil.copy(redis.folder / "dump.rdb", case)
        asked = requests([5, 650, 699, *range(700, 712)])
        copy = shutil.copytree(case / "state", Path(scratch, "state"))
        answers = decide(tael, folder, *asked, flags=["--state", copy, *shared])
    (case / "expected.json").write_text(json.dumps({"requests": asked, "answers": answers}))


def archive_windows(tael, archive):
    with tempfile.TemporaryDirectory() as name, tarfile.open(archive, "x:xz") as file:
        for store in ("embedded", "redis"):
            for ending, key in (("", None), ("-encrypted", "5e" * 32)):
                keep_windows(tael, Path(name, store + ending), store, key)
                file.add(Path(name, store + ending), store + ending)


def main():
    tael = Tael()
    archive = ROOT / "tests/releases" / f"{tael('--version').stdout.split()[1]}.tar.xz"
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as name:
        kept = Path(name)
        keep_engines(tael, Path(scratch), kept / "engines")
        keep_payments(tael, kept / "decisions/plain")
        keep_payments(tael, kept / "decisions/encrypted", key="5e" * 32)
        for example in ("credit", "fraud", "advice"):
            keep_example(tael, kept / "decisions" / example, example)
        with tarfile.open(archive, "x:xz") as file:
            for part in ("engines", "decisions"):
                file.add(kept / part, part)
    archive_windows(tael, archive.parent / "windows" / archive.name)
    print(archive)


if __name__ == "__main__":
    main()
