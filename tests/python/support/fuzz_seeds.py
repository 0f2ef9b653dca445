"""fuzz_seeds.py FOLDER [--wide]: writes small, good inputs for each target of tests/fuzz.

--wide adds one of ONNX's own test cases for each of their operators.
"""

import gzip
import io
import json
import struct
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnx.parser
import pandas as pd
import pmml_samples
import tokenizers
import treelite
import xgboost
from program import ROOT, Tael

NETWORKS = [
    """(float[n, 2] x, int64[n] i) => (float[n, 2] y)
    <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, 2}, int64[2] s = {-1, 2}>
    {a = Gemm<transB = 1>(x, w, b) e = Gather(w, i) c = Add(a, e) r = Reshape(c, s)
     l = LayerNormalization(r, b, b) y = Softmax<axis = -1>(l)}""",
    """(float[t, n, 1] x) => (float[1, n, 1] y) <float[1, 4, 1] w = {1, 2, 3, 4}>
    {all, y = LSTM<hidden_size = 1>(x, w, w)}""",
    """(float[n, 2, 4] x) => (float[n, 2] y)
    <float[2, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, int64[1] one = {1}, int64[1] two = {2}>
    {c = Conv<pads = [1, 0]>(x, w) t = Transpose<perm = [0, 2, 1]>(c) m = MatMul(c, t)
     s = Slice(m, one, two, two) j = Concat<axis = 2>(s, m) y = ReduceSum<keepdims = 0>(j, two)}""",
    """(float[n, 1] x, string[n] s) => (float[n, 1] y, float[n, 2] z) {
    y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1, nodes_treeids = [0, 0, 0],
      nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0], nodes_values = [1.5, 0.0, 0.0],
      nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0],
      nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
      target_ids = [0, 0], target_weights = [1.0, 2.0]>(x)
    z = ai.onnx.ml.OneHotEncoder<cats_strings = ["a", "b"]>(s)}""",
]
SCORECARD = """variable,bin,points
basepoints,,500
arrears,-9,-1
arrears,"[-inf,1)%,%missing",20
arrears,"[1,inf)",-30
home,['own' 'free'],7
home,['rent'],-8
"""
TOAD_CARD = (
    """{"age": {"[-inf ~ 3.5)": 1, "[3.5 ~ inf)": 2, "nan": 3}, "home": {"a,b": 4, "else": 5}}"""
)
RULES = [
    "amount / 100 >= 2.5 && !(known || -7 % 3 == 0x1F) ? has(risk.points) : country in ['MY', 'a']",
    r"country.startsWith('\u65b0') || size(r'\n') == math.least(3, int(amount), math.round(2.5))",
    "time - duration('1h30m') + age < timestamp('2024-02-29T23:30:05.25+08:00')",
    "time.getHours('+08:00') > time.getDayOfWeek() // A comment.\n && `amount` != 1e3",
    'country in lists.blocked\n---\nSG\n"M,Y" # A comment.\n',
    "tables.limit[risk.points][country] > 9\n---\n"
    'points,country,limit\n"[540, 580)",SG,5000\n"[580, inf)",*,9000\n',
]


def models():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=90), "b": random.choice(list("pqrst"), 90)})
    label = (frame.a > 0).astype(int) + frame.b.isin(["p", "s"])
    coded = frame.astype({"b": "category"})
    for booster in ("gbtree", "dart"):
        settings = {"max_depth": 2, "nthread": 1, "booster": booster}
        trained = xgboost.train(settings, xgboost.DMatrix(coded, label, enable_categorical=True), 1)
        yield bytes(trained.save_raw("json" if booster == "gbtree" else "ubj"))
    for more in ({"objective": "multiclass", "num_class": 3}, {"linear_tree": True}):
        settings = {"num_leaves": 3, "min_data_per_group": 1, "verbose": -1, "num_threads": 1}
        trained = lightgbm.train(settings | more, lightgbm.Dataset(coded, label), 2)
        head, _, rest = trained.model_to_string().partition("parameters:")
        yield (head + rest.partition("end of parameters")[2]).encode()
    for policy in ("SymmetricTree", "Depthwise"):
        quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
        trained = catboost.CatBoostClassifier(2, depth=2, grow_policy=policy, **quiet)
        with tempfile.NamedTemporaryFile() as file:
            trained.fit(frame, label > 1, cat_features=["b"]).save_model(file.name, format="json")
            document = json.loads(Path(file.name).read_text())
            trained.get_metadata()["training"] = trained.get_metadata()["params"] = "{}"
            trained.save_model(file.name)
            yield Path(file.name).read_bytes()
        loss = document["model_info"]["params"]["loss_function"]
        document["model_info"] = {"params": {"loss_function": loss}}
        yield json.dumps(document, separators=(",", ":")).encode()
    for network in NETWORKS:
        header = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]> g'
        yield onnx.parser.parse_model(f"{header} {network}").SerializeToString()
    yield SCORECARD.encode()
    yield TOAD_CARD.encode()
    yield from (text.encode() for text in pmml_samples.EVERY_KIND)
    yield treelite.frontend.from_lightgbm(
        lightgbm.train(settings, lightgbm.Dataset(coded, label), 2)
    ).serialize_bytes()
    yield old_xgboost_stump()


def old_xgboost_stump():
    """In the binary format that today's XGBoost no longer writes."""
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (b"reg:logistic", b"gbtree"))
    nodes = [(-1, 1, 2, 0, 0.5), (0, -1, -1, 0, 1), (0, -1, -1, 0, 2)]
    headers = struct.pack("<fI128x", 0.5, 1) + names + struct.pack("<ii152xii140x", 1, 1, 1, 3)
    return headers + b"".join(struct.pack("<iiiIf", *node) for node in nodes) + bytes(3 * 16 + 4)


def operator_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = [case.model for case in collect_testcases(None) if case.model.ByteSize() < 2000]
    by_operator = {model.graph.node[0].op_type: model for model in cases}
    return [model.SerializeToString() for model in by_operator.values()]


def engines(files):
    with tempfile.TemporaryDirectory() as folder:
        for content in files:
            Path(folder, "model").write_bytes(content)
            build = [Tael().path, "build", "model", "-o", "model.tael"]
            if subprocess.run(build, cwd=folder, capture_output=True).returncode == 0:
                yield Path(folder, "model.tael").read_bytes()


def tables():
    plain = 'Title,,\r\nid,amount,kind\r\n"a,""1","1,234.5",x\r\n,,\r\nb,NA,\r\n'
    yield from (plain.encode(), plain.encode("utf-16"), gzip.compress(plain.encode(), mtime=0))
    yield "sep=;\nid;amount;kind\nMüller;1.234,5;x\nb;(2);y\n".encode("cp1252")
    yield b'{"id":"\\u00e4","amount":1.5,"kind":"x","n":{"a":[1]}}\n{"id":2,"amount":NaN}\n'
    yield b'[{"id":1,"amount":1,"kind":"x"},\n{"id":2,"amount":2e3,"kind":null}]'
    yield b"7\t1\t0\n8\t-2\t10\n9\t3\t1\n"
    rows = np.array([[7, 1, 0], [8, 2, 1]])
    for array in (rows.astype(">f4"), np.asfortranarray(rows), rows.astype("U2")):
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def requests():
    def body(datatype, shape, **data):
        return json.dumps({"inputs": [{"datatype": datatype, "shape": shape} | data]}).encode()

    def post(headers, content):
        return f"POST /v2/models/a%20b/infer?x=1 HTTP/1.1\r\n{headers}\r\n\r\n".encode() + content

    floats = body("FP32", [2, 2], data=[[1, None], [float("nan"), -2.5e3]])
    yield from (floats, body("BYTES", [1], data=["ä\n"]), body("INT8", [2], data=[3.0, -128]))
    yield from (body("FP16", [1], data=[0.1]), body("BYTES", [1]) + b"\0\2\0\0\0ab")
    yield post(f"Content-Length: {len(floats)}\r\nAccept-Encoding: gzip;q=0.5, *", floats)
    yield post("Transfer-Encoding: chunked", b"%x\r\n%s\r\n0\r\n\r\n" % (len(floats), floats))
    packed = gzip.compress(floats, mtime=0)
    yield post(f"Content-Encoding: gzip\r\nContent-Length: {len(packed)}", packed)


def vocabularies():
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "##s", "cafe", "卡", "?"]
    tokenizer = tokenizers.BertWordPieceTokenizer({word: i for i, word in enumerate(words)})
    tokenizer.add_tokens(["top up"])
    letters = {piece: i for i, piece in enumerate(["?", "C", "a", "Ca", "r", "Car"])}
    pairs = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [("C", "a"), ("Ca", "r")]))
    pairs.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
    unigram = tokenizers.Tokenizer(tokenizers.models.Unigram([(p, -1.5) for p in letters], 0))
    spaces = tokenizers.normalizers.Replace(tokenizers.Regex(" {2,}"), " ")
    unigram.normalizer = tokenizers.normalizers.Sequence([tokenizers.normalizers.NFKC(), spaces])
    unigram.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    for file in ("\n".join(words), tokenizer.to_str(), pairs.to_str(), unigram.to_str()):
        yield f"Cards? Café 卡 [MASK] top up 💳\u200b cardss\n{file}".encode()


def write_seeds(folder, wide=False):
    """Gives each target's files."""
    files = [*models(), *(operator_cases() if wide else [])]
    seeds = {
        "model": files,
        "engine": engines(files),
        "table": tables(),
        "rules": (rule.encode() for rule in RULES),
        "tokenizer": vocabularies(),
        "request": requests(),
    }
    written = {}
    for target, contents in seeds.items():
        (folder / target).mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(contents):
            written.setdefault(target, []).append(folder / target / f"seed-{index}")
            written[target][-1].write_bytes(content)
    return written


def found_by_fuzzing(target):
    """Inputs that once showed a fault."""
    return sorted((ROOT / "tests/fuzz/found").glob(f"{target}-*"))


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]), wide="--wide" in sys.argv)
