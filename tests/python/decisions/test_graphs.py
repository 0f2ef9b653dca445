"""Live graphs: samples against their definition, and alike live, backfilled and restarted."""

import resource
import shutil
from collections import defaultdict

import numpy as np
import onnx
import pandas as pd
import pytest
from decisions import kill, lines_of, make_folder, records, replayed
from servers import wait_until

DAY = 86400
POLICY = """
event: ratings
inputs: {source: string, target: string, weight: number, time: timestamp}
features:
  around:
    subgraph: [source, target]
    nodes: {user: [source, target]}
    edges: {between: [source, target], values: weight}
    window: 90d
    fanout: [4, 3]
    counts: [7d, 90d]
    width: 10
models:
  digest: {file: digest.onnx, inputs: {nodes: around.nodes}}
otherwise: approve
"""
NEAR, FAR, SLOTS = 4, 3, 40
ROLE, VALUE, COUNTS, AGE = 1, 3, slice(4, 8), -1  # Columns.


@pytest.fixture
def folder(tmp_path):
    """Its model is a random projection, so equal scores mean equal tensors."""
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]> g (float[N, 40, 10] nodes) => (float[N, 1] y)
        {flat = Flatten(nodes)  y = MatMul(flat, weights)}"""
    )
    weights = np.random.default_rng(0).standard_normal((SLOTS * 10, 1), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    (tmp_path / "trust").mkdir()
    onnx.save(model, tmp_path / "trust/digest.onnx")
    (tmp_path / "trust/decision.yaml").write_text(POLICY)
    return tmp_path / "trust"


def made_up_ratings(count):
    """Over 200 days, among few users, and many at the same moment."""
    random = np.random.default_rng(1)
    source, target = random.zipf(1.5, (2, count)) % 30
    seconds = 1_700_000_000 + np.sort(random.integers(0, 200, count)) * DAY
    weights = random.integers(-10, 11, count)
    return pd.DataFrame(
        {"source": source, "target": target, "weight": weights, "timestamp": seconds}
    )


def as_history(ratings):
    times = pd.to_datetime(ratings.timestamp, unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    history = ratings[["source", "target", "weight"]].astype({"source": str, "target": str})
    return history.assign(time=times, id=[f"rating-{row}" for row in ratings.index])


def as_csv(history):
    return history.to_csv(index=False).encode()


def backfill(tael, folder, history, *flags):
    tael("backfill", folder, "-", "--subgraphs", folder.parent, *flags, stdin=as_csv(history))
    return [np.load(folder.parent / f"around.{name}.npy") for name in ("nodes", "mask")]


def backfilled_scores(tael, folder, history):
    backfill(tael, folder, history)
    feed = f"nodes={folder.parent}/around.nodes.npy"
    tael("run", folder / "digest.onnx", "--input", feed, "-o", folder.parent)
    return np.load(folder.parent / "y.npy").ravel().tolist()


def decide(tael, folder, history, *flags):
    return lines_of(tael("decide", folder, "-", *flags, stdin=as_csv(history)).stdout)


def scores_of(answers):
    return np.float32([each["scores"]["digest"]["score"] for each in answers]).tolist()


def post(server, row, path="/v1/decisions/trust"):
    return server.post(path, {"id": row.id, "inputs": row.drop("id").to_dict()})


class Definition:
    """What docs/reference/graphs.md says, with every edge in a list."""

    def __init__(self):
        self.edges = defaultdict(list)  # By node: the far node, its role, the weight and the time.

    def add(self, rating):
        self.edges[rating.source].append((rating.target, 1, rating.weight, rating.timestamp))
        self.edges[rating.target].append((rating.source, 0, rating.weight, rating.timestamp))

    def within(self, node, now, days=90):
        return [edge for edge in self.edges[node] if now - days * DAY < edge[3] <= now]

    def describes(self, row, edge, now):
        node, role, weight, time = edge
        closeness = 90 * DAY / (90 * DAY + now - time)
        if (row[ROLE + role], row[VALUE]) != (1, weight) or abs(row[AGE] - closeness) > 2e-7:
            return False
        counts = [
            sum(each[1] != own for each in self.within(node, now, days))
            for own in (0, 1)
            for days in (7, 90)
        ]
        return np.expm1(row[COUNTS]).round().tolist() == counts

    def explains(self, nodes, mask, first, count, node, now, deeper):
        """Whether these slots hold as many of the node's edges as fit, none of them twice."""
        edges = self.within(node, now)
        if mask[first : first + count].tolist() != [i < len(edges) for i in range(count)]:
            return False
        for slot in range(first, first + min(count, len(edges))):
            fitting = (
                e for e in edges if self.describes(nodes[slot], e, now) and deeper(slot, e[0])
            )
            if (edge := next(fitting, None)) is None:
                return False
            edges.remove(edge)
        return True

    def check(self, rating, nodes, mask):
        now = rating.timestamp

        def second_hop(slot, node):
            first = 2 * (1 + NEAR) + slot * FAR
            return self.explains(nodes, mask, first, FAR, node, now, lambda *_: True)

        assert not nodes[mask == 0].any()
        for role, seed in enumerate([rating.source, rating.target]):
            slot = role * (1 + NEAR)
            assert self.describes(nodes[slot], (seed, role, rating.weight, now), now), rating
            assert second_hop(slot, seed), rating
            assert self.explains(nodes, mask, slot + 1, NEAR, seed, now, second_hop), rating


def check_against_the_definition(tael, folder, ratings, step):
    history = as_history(ratings)
    chosen = {row: place for place, row in enumerate(ratings.index[::step])}
    history.id[::step].to_csv(folder.parent / "ids.txt", index=False, header=False)
    nodes, mask = backfill(tael, folder, history, "--only", folder.parent / "ids.txt")
    assert nodes.shape == (len(chosen), SLOTS, 10) and mask.mean() > 0.5
    definition = Definition()
    for rating in ratings.sort_values("timestamp", kind="stable").itertuples():
        if rating.Index in chosen:
            definition.check(rating, nodes[chosen[rating.Index]], mask[chosen[rating.Index]])
        definition.add(rating)


@pytest.mark.sanitized
def test_samples_follow_the_definition(tael, folder):
    check_against_the_definition(
        tael, folder, made_up_ratings(400).sample(frac=1, random_state=0), 3
    )


@pytest.mark.parametrize("file", ["soc-sign-bitcoinotc.csv.gz", "soc-sign-bitcoinalpha.csv"])
def test_so_do_those_of_the_bitcoin_trust_graphs(tael, folder, shared, file):
    ratings = pd.read_csv(shared / "data/bitcoin-trust" / file).astype({"timestamp": int})
    check_against_the_definition(tael, folder, ratings, 50)


@pytest.mark.sanitized
def test_live_equals_backfilled_across_a_kill_and_replays(tael, folder, serve, tmp_path):
    history = as_history(made_up_ratings(300))
    expected = backfilled_scores(tael, folder, history)
    (tmp_path / "key").write_text("5a" * 32)
    state = ["--state", tmp_path / "state", "--key-file", tmp_path / "key"]
    tael("backfill", folder, "-", *state, stdin=as_csv(history[:200]))

    server = serve(folder, *state)
    for _, row in history[200:210].iterrows():
        post(server, row, "/v1/events/ratings")
    answers = [post(server, row).json() for _, row in history[210:240].iterrows()]
    post(server, history.iloc[239])  # A retry adds no edge.
    kill(serve, server)
    answers += decide(tael, folder, history[240:], *state)

    assert scores_of(answers) == expected[210:]
    assert not any("notes" in each for each in answers)
    assert scores_of(decide(tael, folder, history)) == expected
    assert replayed(tael, *state[1:]) == ["same"] * 90
    assert len(records(tael, *state[1:])[-1]["features"]["around"]) < SLOTS * 10 * 4 / 2


def test_a_request_does_not_find_the_edge_that_history_gave_it(tael, folder, tmp_path):
    history = as_history(made_up_ratings(100))
    tael("backfill", folder, "-", "--state", tmp_path / "state", stdin=as_csv(history))
    answers = decide(tael, folder, history[-1:], "--state", tmp_path / "state")
    assert scores_of(answers) == backfilled_scores(tael, folder, history)[-1:]


@pytest.mark.sanitized
def test_a_server_follows_a_backfill_and_an_erasure(tael, folder, serve, tmp_path):
    history = as_history(made_up_ratings(200))
    state = ["--state", tmp_path / "state"]
    server = serve(folder, *state)
    probes = []

    def is_current():
        # Each is earlier than the one before, so that none sees another.
        time = (
            pd.Timestamp(history.time.max()) + pd.Timedelta(seconds=9999 - len(probes))
        ).isoformat()
        row = pd.Series({"id": time, "source": "2", "target": "3", "weight": 1, "time": time})
        probes.append((row, post(server, row).json()))
        return "notes" not in probes[-1][1]

    def expect_the_graph_of(ratings):
        wait_until(is_current)
        row, answer = probes[-1]
        expected = backfilled_scores(tael, folder, pd.concat([ratings, row.to_frame().T]))
        assert scores_of([answer]) == expected[-1:]

    tael("backfill", folder, "-", *state, stdin=as_csv(history))
    expect_the_graph_of(history)
    tael("log", "erase", "--customer", "1", *state)
    expect_the_graph_of(history[history.source != "1"])


def test_a_refused_request_leaves_no_edge(tael, folder, serve, tmp_path):
    history = as_history(made_up_ratings(4).assign(source=1, timestamp=1_700_000_000))
    server = serve(folder, "--state", tmp_path / "state")
    answers = [post(server, history.iloc[0]).json()]
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert post(server, history.iloc[1]).status == 503
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    answers += [post(server, history.iloc[row]).json() for row in (2, 3)]
    assert scores_of(answers) == backfilled_scores(tael, folder, history.drop(index=1))


@pytest.mark.sanitized
@pytest.mark.parametrize("change", [("approve", "review"), ("window: 90d", "window: 95d")])
def test_a_shadow_has_its_subgraph_and_adds_no_edge_twice(tael, folder, serve, tmp_path, change):
    history = as_history(made_up_ratings(30).assign(timestamp=1_700_000_000 + np.arange(30) * DAY))
    shadow = shutil.copytree(folder, tmp_path / "next/trust")
    (shadow / "decision.yaml").write_text(POLICY.replace(*change))
    server = serve(folder, "--state", tmp_path / "state", "--shadow", shadow)
    answers = [post(server, row).json() for _, row in history.iterrows()]
    wait_until(lambda: len(records(tael, tmp_path / "state", "--shadows")) == len(history))
    assert scores_of(answers) == backfilled_scores(tael, folder, history)
    shadowed = records(tael, tmp_path / "state", "--shadows")
    assert scores_of(shadowed) == backfilled_scores(tael, shadow, history)


def test_replicas_share_a_graph_through_redis(tael, serve, folder, redis, tmp_path):
    history = as_history(made_up_ratings(120))
    shared = ["--store", "redis", "--redis", redis.url]
    servers = [serve(folder, "--state", tmp_path / name, *shared) for name in "ab"]
    answers = [post(servers[at % 2], row).json() for at, row in history[:100].iterrows()]
    late = serve(folder, "--state", tmp_path / "c", *shared)
    answers += [post(late, row).json() for _, row in history[100:].iterrows()]
    assert scores_of(answers) == backfilled_scores(tael, folder, history)


def test_an_edge_that_redis_gets_again_a_moment_later_counts_once(
    tael, serve, folder, redis, tmp_path
):
    history = as_history(made_up_ratings(100))
    shared = ["--store", "redis", "--redis", redis.url]
    tael("backfill", folder, "-", *shared, stdin=as_csv(history[:-1]))
    redis("DEL", *redis("KEYS", "tael:i:*").decode().split())  # As when ids expire.
    later = history[:-1].assign(time=history.time.str.replace("Z", ".25Z"))
    tael("backfill", folder, "-", *shared, stdin=as_csv(later))
    answer = post(serve(folder, "--state", tmp_path / "a", *shared), history.iloc[-1]).json()
    assert scores_of([answer]) == backfilled_scores(tael, folder, history)[-1:]


def test_edges_are_erased_from_a_full_redis(tael, serve, folder, redis, tmp_path):
    (folder / "decision.yaml").write_text(POLICY + "customer: source\n")
    history = as_history(made_up_ratings(60))
    server = serve(folder, "--state", tmp_path / "a", "--store", "redis", "--redis", redis.url)
    for _, row in history[:-1].iterrows():
        assert post(server, row).status == 200
    redis("CONFIG", "SET", "maxmemory", 1)
    tael("log", "erase", "--customer", "1", "--state", tmp_path / "a")
    redis("CONFIG", "SET", "maxmemory", 0)
    (edges,) = redis("KEYS", "tael:g:*").decode().split()
    assert int(redis("XLEN", edges)) == (history[:-1].source != "1").sum() + 1


def test_the_answer_says_when_edges_are_lacking(tael, folder, tmp_path):
    history = as_history(made_up_ratings(100))
    answers = decide(
        tael, folder, pd.concat([history[:-1], history[-1:].assign(time=history.time[50])])
    )
    notes = [each.get("notes") for each in answers]
    assert (notes[0], notes[-2], notes[-1]) == (
        {"around": "incomplete"},
        None,
        {"around": "incomplete"},
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("subgraph: [source, target]", "subgraph: weight", 6, "no edge ends at 'weight'"),
        ("between: [source, target]", "between: source", 8, "'between' is a list of two"),
        ("values: weight", "values: source", 8, "number"),
        ("values: weight", "of: votes, values: weight", 8, "there is no event 'votes'"),
        ("fanout: [4, 3]", "fanout: [4, 2.5]", 10, "whole numbers"),
        ("fanout: [4, 3]", "fanout: [1000, 1000]", 10, "at most 65536 nodes"),
        ("[7d, 90d]", "[7d, 91d]", 11, "at most the 'window'"),
        ("width: 10", "width: 8", 12, "from 9 to"),
        ("width: 10", "width: 11", 14, "has the shape [40, 11]"),
    ],
)
def test_mistakes_are_found_at_load(tael, folder, old, new, line, message):
    (folder / "decision.yaml").write_text(POLICY.replace(old, new))
    refusal = tael.refusal("decide", folder, "-", stdin=b"")
    assert f"decision.yaml:{line}:" in refusal and message in refusal


def test_a_seed_has_whichever_kind_of_edge_its_request_made(tael, tmp_path):
    kinds = [f"{{between: [source, target], values: weight, where: weight {s} 0}}" for s in "><"]
    policy = POLICY.replace("{between: [source, target], values: weight}", f"[{', '.join(kinds)}]")
    policy = policy.replace("    width: 10\n", "").split("models:")[0] + "otherwise: approve"
    history = as_history(made_up_ratings(2).assign(source=[1, 3], target=[2, 4], weight=[9, -9]))
    nodes, _ = backfill(tael, make_folder(tmp_path / "signed", policy), history)
    assert nodes[:, 0, 1:7].tolist() == [[1, 0, 0, 0, 9, 0], [0, 0, 1, 0, 0, -9]]


def test_an_infinite_value_makes_no_edge(tael, folder):
    make_folder(folder, POLICY.replace("values: weight", "values: math.log(weight)"))
    history = as_csv(as_history(made_up_ratings(1).assign(weight=0)))
    assert "an edge takes finite" in tael.refusal("decide", folder, "-", stdin=history)


def test_a_type_of_node_lists_only_names_that_are_used(tael, folder):
    make_folder(folder, POLICY.replace("user: [source, target]", "user: [source, targte]"))
    assert "did you mean 'target'" in tael.refusal("decide", folder, "-", stdin=b"")
