"""Ids that become rows of embedding tables."""

import json
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto
from onnx_runs import refusal, run
from servers import json_request
from small_networks import Network

from tael import InputError, load

pytestmark = pytest.mark.sanitized

SHOPS = ["corner shop", "Café 東京", "0017"]


def describe(folder, inputs, shape=(), rows=20, width=1):
    """The network gives the number of each row that it looks up."""
    net = Network()
    table = np.repeat(np.arange(rows, dtype=np.float32)[:, None], width, 1)
    ids = net.input("ids", shape, TensorProto.INT64)
    net.save(folder / "net.onnx", net.add("Gather", table, ids, name="row"))
    (folder / "shops.txt").write_text("\ufeff" + "\r\n".join(SHOPS) + "\r\n")
    (folder / "cards.txt").write_text("9007199254740993\n-4\n")
    path = folder / "model.json"
    path.write_text(json.dumps({"tael_vocabulary": 1, "network": "net.onnx", "inputs": inputs}))
    return path


def test_known_ids_have_their_own_rows_and_others_are_hashed(tael, tmp_path):
    model = describe(tmp_path, {"ids": {"ids": "shops.txt", "buckets": 7, "first_row": 1}}, [2])
    tael("build", model, "-o", tmp_path / "m.tael")
    ids = [*SHOPS, "17", "corner", "Corner shop", "", "é"]
    expected = [1, 2, 3] + [4 + zlib.crc32(each.encode()) % 7 for each in ids[3:]]
    for path in [model, tmp_path / "m.tael"]:
        assert run(tael, path, {"ids": np.reshape(ids, (4, 2))})["row"].ravel().tolist() == expected


def test_each_column_has_its_own_vocabulary(tael, tmp_path):
    columns = [
        {"name": "shop", "ids": "shops.txt"},
        {"name": "card", "ids": "cards.txt", "type": "int64", "buckets": 5, "first_row": 3},
    ]
    model = describe(tmp_path, {"ids": columns}, [2])
    table = b"card,shop\n9007199254740993,0017\n9007199254740992,corner shop\n-4,17\n-4,0017\n"
    done = tael.attempt("score", model, "-", "--keep-going", stdin=table)
    hashed = 5 + zlib.crc32(b"9007199254740992") % 5
    assert done.stdout.splitlines()[1:] == ["2,3", f"0,{hashed}", ",", "2,4"]
    assert "line 4: an id in 'shop' is not among the 3" in done.stderr


@pytest.mark.parametrize(
    ("entry", "ids", "message"),
    [
        ({"ids": "own.txt"}, "a\nb\na\n", "line 3: 'a' is already on line 1"),
        ({"ids": "own.txt"}, "a\n\nb\n", "line 2 is empty"),
        ({"ids": "own.txt"}, "a\n  \n", "line 2 is empty"),
        ({"ids": "own.txt", "buckets": 2}, "", "holds no id"),
        ({"ids": "own.txt"}, "a\nCafé\n", "line 2 is not UTF-8"),
        ({"ids": "own.txt"}, "a\rb\nc\n", "line 1 holds a line break"),
        ({"ids": "own.txt"}, "a\r\r\nb\r\r\na", "line 3: 'a' is already on line 1"),
        ({"ids": "own.txt", "type": "int64"}, "1\n007\n", "line 2: '007' is not an int64"),
        ({"ids": "own.txt", "buckets": 19}, "a\nb\n", "table of 20 rows"),
        ({"ids": "own.txt", "bukets": 1}, "a\n", "inputs.ids.bukets"),
        ({"ids": "absent.txt"}, "", "absent.txt"),
        ({"buckets": -1}, "", "negative"),
        ({}, "", "give some 'ids'"),
        ([{"name": "a", "buckets": 2}], "", "there are 1 columns"),
    ],
)
def test_bad_descriptions(tael, tmp_path, entry, ids, message):
    (tmp_path / "own.txt").write_text(ids, "cp1252")
    assert message in tael.refusal("inspect", describe(tmp_path, {"ids": entry}))


def test_an_input_has_one_vocabulary(tael, tmp_path):
    model = describe(tmp_path, {"ids": {"buckets": 2}, "same": {"buckets": 3}})
    model.write_text(model.read_text().replace("same", "ids"))
    assert "named twice" in tael.refusal("inspect", model)


def test_an_id_that_lost_digits_as_a_float_is_refused(tael, tmp_path):
    model = describe(tmp_path, {"ids": {"ids": "cards.txt", "type": "int64", "buckets": 5}})
    cards = pd.DataFrame({"ids": [9007199254740993, -4]})
    assert load(model).predict(cards).tolist() == [0, 1]
    assert load(model).predict(cards[1:].astype(float)).tolist() == [1]
    for rounded in (cards.astype(float), np.float32([2**24 + 1])):
        with pytest.raises(InputError, match="lost digits"):
            load(model).predict(rounded)
    assert "lost digits" in refusal(tael, model, {"ids": np.float64(cards.ids)})


def resident_kilobytes(server, kind):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"Rss{kind}:\s+(\d+)", status)[1])


def test_processes_share_one_copy_of_the_tables(tael, tmp_path, serve):
    rows, width = 200_000, 64
    (tmp_path / "many.txt").write_text("\n".join(map(str, range(7, rows + 7))))
    entry = {"ids": "many.txt", "type": "int64"}
    engine = tmp_path / "big.tael"
    tael("build", describe(tmp_path, {"ids": entry}, (), rows, width), "-o", engine)
    table = rows * width * 4 // 1024

    servers = [serve(engine, "--map-models") for _ in range(2)]
    for server in servers:
        reply = server.infer("big", json_request(ids=np.array([rows + 6], np.int64)))
        assert reply.json()["outputs"][0]["data"][0] == rows - 1
        # The pages of a mapped file are the kernel's one copy. On tmpfs they count as Shmem.
        assert resident_kilobytes(server, "File") + resident_kilobytes(server, "Shmem") > table
        assert tael.sanitizer or resident_kilobytes(server, "Anon") < table / 2
    assert resident_kilobytes(serve(engine), "Anon") > table
