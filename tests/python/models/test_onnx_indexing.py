"""Sorting, scattering, masks and sequences in small models, against ONNX Runtime or NumPy."""

import numpy as np
import pytest
from onnx_runs import assert_agrees, assert_rows_stand_alone, refusal, run, save

pytestmark = pytest.mark.sanitized

RANDOM = np.random.default_rng(5)
X = RANDOM.normal(size=(9, 6)).astype("f")
X[:, 0] = [0.5, -1, 2, 0.1, -0.3, -2, 1.5, 0.7, -0.1]
NUMBERS = {"zero": [0], "one": [1], "two": [2], "last": [-1], "first": 0, "second": 1}


def model(folder, inputs, body, outputs="y", **constants):
    text = f"g ({inputs}) => ({outputs}) {{ {body} }}"
    return save(folder, text, opset=18, **NUMBERS, **constants)


@pytest.mark.parametrize(("width", "count"), [(6, 6), (40, 5), (128, 2), (300, 280)])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_elements_with_ties(tael, tmp_path, width, count, largest):
    body = f"y, at = TopK<largest = {largest}>(x, k)"
    path = model(tmp_path, f"float[N, {width}] x", body, "y, at", k=[count])
    feeds = {"x": RANDOM.normal(size=(7, width)).round(1).astype("f")}
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds, 0))


def test_nan_is_the_largest_and_zeros_are_equal(tael, tmp_path):
    path = model(tmp_path, "float[N, 5] x", "y, at = TopK(x, k)", "at", k=[5])
    x = np.array([[-0.0, np.inf, -np.nan, 0.0, -1]], "f")
    assert run(tael, path, {"x": x})["at"].tolist() == [[2, 1, 0, 3, 4]]


MERGES = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


@pytest.mark.parametrize("reduction", MERGES)
def test_updates_are_merged_in_the_order_of_their_indices(tael, tmp_path, reduction):
    inputs = "float[nodes, 6] x, int64[1, edges] at, float[1, edges, 6] updates"
    body = f"""i = Transpose(at) u = Squeeze(updates, zero)
        y = ScatterND<reduction = "{reduction}">(x, i, u)"""
    at = RANDOM.integers(-9, 9, (1, 200))
    updates = RANDOM.normal(1, 0.5, (1, 200, 6)).astype("f")
    expected = X.copy()
    MERGES[reduction].at(expected, at[0], updates[0])
    actual = run(tael, model(tmp_path, inputs, body), {"x": X, "at": at, "updates": updates})
    assert actual["y"].tobytes() == expected.tobytes()


def test_a_scatter_within_each_row(tael, tmp_path):
    body = "u = Slice(x, zero, two, one) y = ScatterElements<axis = 1>(x, at, u)"
    path = model(tmp_path, "float[N, 6] x, int64[N, 2] at", body)
    feeds = {"x": X, "at": RANDOM.integers(-6, 6, (9, 2))}
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds, 0))
    feeds["at"][4, 1] = 6
    assert "out of range for an axis of 6" in refusal(tael, path, feeds)


SELECT = "lead = Gather<axis = 1>(x, first) m = Greater(lead, limit) s = Compress<axis = 0>(x, m)"
COMBINED = {
    "sum": "y = ReduceSum(s, zero)",
    "mean": "y = ReduceMean(s, zero)",
    "mean_of_all": "y = ReduceMean(s)",
    "min": "l = Gather<axis = 1>(s, first) g = Log(l) y = ReduceMin(g, zero)",
    "count": "n = Shape(s) y = Cast<to = 1>(n)",
    "softmax": "w = Softmax<axis = 0>(s) p = Mul(w, s) y = ReduceSum(p, zero)",
    "running": "c = CumSum(s, first) y = ReduceMax(c, zero)",
    "joined": "j = Concat<axis = 0>(x, s, s) y = ReduceMean(j, zero)",
    "flat": "f = Reshape(s, last) y = ReduceMean(f, zero)",
    "nested": """b = Gather<axis = 1>(s, second) k = Less(b, limit)
        t = Compress<axis = 0>(s, k) y = ReduceSum(t, zero)""",
    "numbered": """n = Shape(s) c = Gather(n, first) r = Range(first, c, second)
        f = Cast<to = 1>(r) l = Gather<axis = 1>(s, first) p = Mul(f, l) y = ReduceSum(p, zero)""",
}


@pytest.mark.parametrize("use", COMBINED)
def test_selected_rows_that_are_combined_again(tael, tmp_path, use):
    path = model(tmp_path, "float[N, 6] x", f"{SELECT} {COMBINED[use]}", limit=np.float32(0))
    assert_agrees(tael, path, {"x": X})


@pytest.mark.parametrize(
    "use",
    [
        "y = Neg(s)",
        "y = Gather(s, first)",
        "y = ArgMax(s)",
        "t = Transpose(s) y = MatMul(t, s)",
        "t = Transpose(s) f = Reshape(t, last) y = ReduceSum(f, zero)",
        "a = Concat<axis = 0>(x, s) b = Concat<axis = 0>(s, x) c = Mul(a, b) y = ReduceSum(c)",
    ],
)
def test_a_use_that_needs_the_places_of_selected_rows_is_refused(tael, tmp_path, use):
    path = model(tmp_path, "float[N, 6] x", f"{SELECT} {use}", limit=np.float32(0))
    assert "depends on the data" in tael.refusal("inspect", path)


def test_ids_that_a_mask_leaves_out_are_not_looked_up(tael, tmp_path):
    body = """m = Less(ids, size) kept = Compress(ids, m) rows = Gather(table, kept)
        y = ReduceSum(rows, zero)"""
    path = model(tmp_path, "int64[N] ids", body, table=X, size=9)
    assert_agrees(tael, path, {"ids": np.array([3, 500, 8, 9, 0])})
    assert "out of range" in refusal(tael, path, {"ids": np.array([3, -500])})


def test_a_sequence_inside_a_model(tael, tmp_path):
    body = """pieces = SplitToSequence<axis = 1>(x, size) fewer = SequenceErase(pieces, second)
        end = SequenceAt(fewer, minus) more = SequenceInsert(fewer, end, first)
        mapped = SequenceMap<body = b (float[N, 2] piece) => (float[N, 2] out) {
            out = Neg(piece) }>(more)
        y = ConcatFromSequence<axis = 1, new_axis = 1>(mapped)"""
    path = model(tmp_path, "float[N, 6] x", body, size=2, minus=-1)
    assert_rows_stand_alone(tael, path, {"x": X}, assert_agrees(tael, path, {"x": X}, 0))


def test_a_sequence_is_no_tensor(tael, tmp_path):
    path = model(tmp_path, "float[N, 6] x", "s = SequenceConstruct(x, x) y = Neg(s)")
    assert "a sequence as this operator's input" in tael.refusal("inspect", path)


def test_a_scan_backwards_along_an_inner_axis(tael, tmp_path):
    body = """start = Gather<axis = 1>(x, first)
        end, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[N] h, float[N] v) => (float[N] next, float[N] out) {
                sum = Add(h, v) next = Tanh(sum) out = Identity(next) }>(start, x)"""
    path = model(tmp_path, "float[N, 6] x", body, "y, end")
    assert_rows_stand_alone(tael, path, {"x": X}, assert_agrees(tael, path, {"x": X}))


def test_a_scan_with_independent_turns_runs_along_a_dynamic_axis(tael, tmp_path):
    body = """start = Gather<axis = 1>(x, first)
        same, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1],
            body = b (float[N] h, float[N] v) => (float[N] next, float[N] out) {
                next = Identity(h) t = Tanh(v) out = Sub(t, h) }>(start, x)"""
    path = model(tmp_path, "float[N, T] x", body)
    assert_rows_stand_alone(tael, path, {"x": X}, assert_agrees(tael, path, {"x": X}))


@pytest.mark.parametrize("equation", ["bii->b", "bii", "bii,bij->bj"])
def test_diagonals(tael, tmp_path, equation):
    body = f'y = Einsum<equation = "{equation}">({", ".join("x" * len(equation.split(",")))})'
    x = X.reshape(6, 3, 3)
    y = run(tael, model(tmp_path, "float[N, 3, 3] x", body), {"x": x})["y"]
    np.testing.assert_allclose(y, np.einsum(equation, *[x] * len(equation.split(","))), atol=1e-6)


def test_reversed_sequences(tael, tmp_path):
    body = "y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, n)"
    path = model(tmp_path, "float[N, T] x, int64[N] n", body)
    feeds = {"x": X, "n": RANDOM.integers(0, 7, 9)}
    assert_rows_stand_alone(tael, path, feeds, assert_agrees(tael, path, feeds, 0))
    for wrong in (-1, 7):
        assert "out of range" in refusal(tael, path, feeds | {"n": np.full(9, wrong)})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [2, 0.75])
def test_resizing_a_dynamic_axis(tael, tmp_path, mode, scale):
    body = f'y = Resize<mode = "{mode}">(x, , scales)'
    path = model(tmp_path, "float[N, T] x", body, scales=np.array([1, scale], "f"))
    assert_rows_stand_alone(tael, path, {"x": X}, assert_agrees(tael, path, {"x": X}))


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_inverse_trigonometry_is_within_a_few_last_places(tael, tmp_path, kind, dtype):
    path = model(tmp_path, f"{kind}[N] x", "a = Asin(x) b = Acos(x) c = Atan(x)", "a, b, c")
    sizes = np.concatenate([np.linspace(0, 3, 6001), np.logspace(-30, 30, 500), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    actual = run(tael, path, {"x": x})
    for name, function in {"a": np.arcsin, "b": np.arccos, "c": np.arctan}.items():
        with np.errstate(invalid="ignore"):
            expected = function(x.astype(np.longdouble))
        np.testing.assert_allclose(actual[name], expected, rtol=4 * np.finfo(dtype).eps)
