"""The Python package against the training libraries, and against `tael score`."""

import io
import multiprocessing
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import catboost
import dask
import dask.dataframe
import lightgbm
import numpy as np
import onnx.parser
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from numpy.testing import assert_array_equal

from tael import InputError, ModelError, load

ROWS = 300


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "loan amount": random.normal(size=ROWS),
            "age": random.integers(18, 80, ROWS),
            "job": pd.Categorical(random.choice(["clerk", "NA", "smith"], ROWS)),
            "branch": pd.Categorical(random.choice([30, 10, 20], ROWS)),
            "owner": random.random(ROWS) < 0.5,
        }
    )
    frame.loc[::7, "loan amount"] = np.nan
    frame.loc[::11, "job"] = np.nan
    return frame


@pytest.fixture(scope="module")
def label(frame):
    signs = [frame["loan amount"] > 0, frame.age > 50, frame.job == "NA", frame.branch == 10]
    return (sum(signs) + frame.owner > 2).astype(int)


@pytest.fixture(scope="module")
def xgb(frame, label):
    return xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1).fit(
        frame, label
    )


@pytest.fixture(scope="module")
def lgb(frame, label):
    small = {"min_child_samples": 3, "min_data_per_group": 3}
    return lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1, **small).fit(frame, label)


@pytest.fixture(scope="module")
def matrix():
    return np.random.default_rng(1).integers(-9, 9, (20_000, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def plain(matrix):
    """A forest with no column names."""
    return xgboost.XGBRegressor(n_estimators=5, n_jobs=1).fit(matrix[:200], matrix[:200].sum(1))


def network(signature, body):
    return load(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {signature} {body}')
    )


def forms_of(frame):
    """The same table, as people hold one."""
    yield frame
    yield frame[frame.columns[::-1]].assign(when=pd.Timestamp("2026-01-01"))
    yield frame.assign(job=frame.job.cat.set_categories(["unused", "smith", "clerk", "NA"]))
    bare = frame.astype({"job": object, "branch": int})
    yield bare
    yield bare.rename(columns=str.upper).astype({"BRANCH": float})
    yield bare.convert_dtypes()
    yield bare.convert_dtypes(dtype_backend="pyarrow")
    yield pa.table(frame)
    yield pa.concat_tables([pa.table(bare)[:99], pa.table(bare)[99:]])
    yield pa.record_batch(bare)
    yield bare.to_dict("list")
    yield bare.to_dict("records")
    yield bare.to_records(index=False)
    yield bare.to_numpy()


def test_live_xgboost_and_lightgbm_give_their_own_bits_from_every_form_of_table(frame, xgb, lgb):
    for live, margins in [
        (xgb, xgb.predict(frame, output_margin=True)),
        (lgb, lgb.predict(frame, raw_score=True)),
        (lgb.booster_, lgb.predict(frame, raw_score=True)),
    ]:
        model = load(live)
        for table in forms_of(frame):
            assert_array_equal(model.predict(table, raw=True), margins, strict=True)
        assert model.predict(frame.iloc[3], raw=True) == margins[3]
        assert model.predict(frame.iloc[7].to_dict(), raw=True) == margins[7]
        assert model.predict(frame[:0]).shape == (0,)
    np.testing.assert_allclose(load(xgb).predict(frame), xgb.predict_proba(frame)[:, 1], rtol=1e-6)


def test_live_catboost_hashes_text_and_integers_as_it_does(frame, label):
    table = frame.astype({"job": object, "branch": int}).fillna({"job": "none"})
    live = catboost.CatBoostClassifier(8, verbose=0, thread_count=1, allow_writing_files=False)
    live.fit(table, label, cat_features=["job", "branch"])
    model = load(live)
    margins = live.predict(table, prediction_type="RawFormulaVal")
    for form in (table, pa.table(table), table.to_numpy(), table.to_numpy().tolist()):
        assert_array_equal(model.predict(form, raw=True), margins)
    assert_array_equal(model.predict(table.astype({"branch": float}), raw=True), margins)
    with pytest.raises(InputError, match=r"'branch'.*several ways"):
        model.predict(table.assign(branch=0.5))
    with pytest.warns(UserWarning, match="'job'.*counts as unknown, in 2 rows"):
        model.predict(table[:2].assign(job="pilot"))


def test_live_catboost_hashes_a_bool_as_it_does(frame, label):
    table = pd.DataFrame({"owns": np.asarray(label) > 0, "noise": np.arange(len(frame)) % 7})
    live = catboost.CatBoostClassifier(8, verbose=0, thread_count=1, allow_writing_files=False)
    margins = live.fit(table, label, cat_features=["owns"]).predict(table, "RawFormulaVal")
    for form in (table, table.astype({"owns": "category"}), pa.table(table)):
        assert_array_equal(load(live).predict(form, raw=True), margins)


def test_records_one_after_another_score_as_their_table_does(frame, xgb, lgb):
    records = frame.astype({"job": object, "branch": int}).assign(note="x").to_dict("records")
    for live in (xgb, lgb):
        model = load(live)
        scores = np.concatenate([model.predict(record) for record in records])
        assert_array_equal(scores, model.predict(frame), strict=True)
        backwards = dict(reversed(records[1].items()))
        assert model.predict(backwards) == model.predict(backwards) == scores[1]
        assert model.predict(records[1] | {"age": np.int8(records[1]["age"])}) == scores[1]
        with pytest.raises(InputError, match="row 0: column 'age': 'old' is not a number"):
            model.predict(records[1] | {"age": "old"})
    with pytest.warns(UserWarning, match="'job'.*in 1 row"):
        model.predict(records[1] | {"job": "pilot"})


def test_frames_of_one_row_score_and_are_refused_as_their_table_is(frame, xgb, lgb):
    nullable = frame.astype({"age": "Int64", "owner": "boolean", "job": "string"})
    for live in (xgb, lgb):
        model = load(live)
        for table in (frame, nullable, frame.astype({"loan amount": np.float32}).iloc[:, ::-1]):
            scores = np.concatenate([model.predict(table[at : at + 1]) for at in range(40)])
            assert_array_equal(scores, model.predict(table[:40]), strict=True)
    for x, message in [
        (frame.astype({"age": "category"}), "'age'.*category type"),
        (frame.assign(age=pd.Timestamp("2026-01-01")), "'age'.*datetime"),
        (pd.concat([frame, frame.age], axis=1), "could both be 'age'$"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(x[:1])


def test_named_columns_that_go_by_position_are_logged(matrix, plain, caplog):
    load(plain).predict(pd.DataFrame(matrix[:2], columns=list("dcba")))
    assert "'d' as features_0, 'c' as features_1" in caplog.text


def test_default_names_out_of_order_are_not_taken_by_position(matrix):
    table = pd.DataFrame(matrix[:, :3]).add_prefix("f")
    live = xgboost.XGBRegressor(n_estimators=2, n_jobs=1).fit(table, np.arange(len(table)))
    assert_array_equal(load(live).predict(table), live.predict(table))
    with pytest.raises(InputError, match="numbered out of order"):
        load(live).predict(table[["f2", "f0", "f1"]])


def test_a_live_xgboost_model_keeps_its_own_rounds_and_missing_value(matrix):
    x, y = matrix[:200], np.random.default_rng(2).normal(size=200)
    live = xgboost.XGBRegressor(early_stopping_rounds=3, missing=-1, n_jobs=1)
    live.fit(x[:100], y[:100], eval_set=[(x[100:], y[100:])], verbose=False)
    booster = live.get_booster()
    assert live.best_iteration + 1 < booster.num_boosted_rounds()
    assert_array_equal(load(live).predict(x), live.predict(x))
    assert_array_equal(load(booster).predict(x), booster.predict(xgboost.DMatrix(x)))


def test_arrays_of_any_type_and_layout(matrix, plain):
    model, expected = load(plain, threads=2), plain.predict(matrix)
    for array in [
        matrix,
        np.asfortranarray(matrix),
        np.repeat(matrix, 2, axis=1)[:, ::2],
        *(matrix.astype(dtype) for dtype in ("f8", "f2", "i1", "i8", ">f4", "longdouble")),
        pd.DataFrame(matrix),
        {"features": matrix},
    ]:
        assert_array_equal(model.predict(array), expected, strict=True)
    assert_array_equal(model.predict(matrix[::-1]), expected[::-1])
    assert_array_equal(model.predict(matrix[5]), expected[5:6], strict=True)
    assert_array_equal(model.predict(matrix[:2].tolist()), expected[:2])
    assert model.predict(matrix[:0]).shape == (0,)
    masked = np.ma.masked_less(matrix[:50], 0)
    assert_array_equal(model.predict(masked), plain.predict(masked.filled(np.nan)))


def test_inputs_are_not_copied(matrix, plain):
    model = load(plain)
    wide = matrix.astype(np.float64)
    for x in (matrix, wide, pd.DataFrame(wide), pa.table(pd.DataFrame(wide))):
        model.predict(x)
        tracemalloc.start()
        scores = model.predict(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert scores.nbytes <= peak < 1.5 * scores.nbytes


def test_it_equals_the_command_on_the_reference_cases(tael, shared):
    for case in sorted((shared / "cases").iterdir()):
        path = next(case.glob("model.*"))
        table = pd.read_csv(case / "input.csv", float_precision="round_trip")
        written = tael("score", path, case / "input.csv", "--id", "id", "--label", "label").stdout
        expected = pd.read_csv(io.StringIO(written), float_precision="round_trip")["score"]
        scores = load(path).predict(table.drop(columns=["id", "label"]))
        assert_array_equal(scores, expected.to_numpy(scores.dtype), strict=True)


def test_mistakes_name_the_row_and_the_column(frame, xgb, lgb, plain, matrix, tmp_path):
    model = load(xgb)
    odd = frame.astype({"job": object})
    odd.loc[4, "job"] = "Smith"
    for x, message in [
        (odd, "row 4: column 'job'.*did you mean 'smith'"),
        (frame.drop(columns="age"), "needs the column 'age'"),
        (pd.concat([frame, frame.age], axis=1), "could both be 'age'$"),
        (frame.assign(age="old"), "row 0: column 'age': 'old' is not a number"),
        (frame.astype({"age": "category"}), "'age'.*category type"),
        (frame.assign(age=pd.Timestamp("2026-01-01")), "'age'.*datetime"),
        (frame.to_dict("list") | {"age": [1, 2]}, "'age' has the shape"),
        (matrix, "takes 5 columns"),
        (None, "features"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(x)
    with pytest.warns(UserWarning, match="1 row failed; the first is row 4"):
        scores = model.predict(odd, keep_going=True)
    assert_array_equal(scores, np.where(frame.index == 4, np.nan, model.predict(frame)))
    with pytest.warns(UserWarning, match="'job'.*counts as missing, in 1 row"):
        load(lgb).predict(odd)
    with pytest.raises(InputError, match="expected 4 columns"):
        load(plain).predict(frame)

    with pytest.raises(FileNotFoundError, match=r"absent\.json"):
        load(tmp_path / "absent.json")
    with pytest.raises(ModelError, match="cannot load a list"):
        load([])
    with pytest.raises(InputError, match="threads"):
        load(xgb, threads=0)


def test_networks_take_tensors_by_name():
    model = network(
        "(int64[n, k] ids, float[n, 1] scale) => (float[n, k] y, float[n, 1] twice)",
        """<float[3] table = {10, 20, 30}>
        {found = Gather(table, ids) y = Mul(found, scale) twice = Add(scale, scale)}""",
    )
    x = {"ids": np.array([[0, 2], [1, 1]], np.int32), "scale": [1, 2]}
    with pytest.raises(InputError, match=r"'y' and 'twice', with select$"):
        model.predict(x)
    assert_array_equal(model.predict(x, select="y"), [[10, 30], [40, 40]])
    assert_array_equal(model.run(x)["twice"], [[2], [4]])
    assert list(model.run(x, ["twice"])) == ["twice"]
    assert model.inputs[0] == ("ids", "int64", (-1, -1))
    with pytest.raises(InputError, match="row 1"):
        model.run(x | {"ids": [[0], [3]]})
    with pytest.raises(InputError, match=r"'ids'.*0\.5"):
        model.run(x | {"ids": [[0.5], [1]]})
    with pytest.raises(InputError, match=r"needs the inputs \['scale'\]"):
        model.run({"ids": x["ids"]})


def test_attributions_are_the_librarys(frame, xgb, lgb):
    table = xgboost.DMatrix(frame, enable_categorical=True)
    for live, expected in [
        (xgb, xgb.get_booster().predict(table, pred_contribs=True)),
        (lgb, lgb.predict(frame, pred_contrib=True)),
    ]:
        attributions = load(live).explain(frame)
        np.testing.assert_allclose(attributions, expected, atol=2e-6)
        assert_array_equal(load(live, threads=2).explain(pa.table(frame)), attributions)


def test_attributions_against_a_reference_group(frame, xgb):
    model = load(xgb)
    margins = model.predict(frame, raw=True)
    for first in (0, 40, 0):
        attributions = model.explain(frame, reference=frame[first : first + 40])
        np.testing.assert_allclose(attributions.sum(1), margins, atol=1e-5)
        np.testing.assert_allclose(attributions[:, -1], margins[first : first + 40].mean(), 1e-5)

    linear = network("(float[n, 2] x) => (float[n, 2] y)", "<float[2] w = {2, 3}> {y = Mul(x, w)}")
    expected = [[[2 * 4, 0, 2], [0, 3 * 5, 6]]]
    for dtype in (np.float32, np.float64):
        assert_array_equal(linear.explain(np.array([[5, 7]], dtype), [[1, 2]]), expected)
    with pytest.raises(ModelError, match="reference"):
        linear.explain([[5, 7]])


def test_a_model_with_a_batch_of_one_takes_many_rows():
    model = network("(float[1, 2] x) => (float[1, 2] y)", "{y = Add(x, x)}")
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    assert_array_equal(model.predict(x), 2 * x)
    assert_array_equal(model.predict(x[:1]), 2 * x[:1])


def test_threads_share_a_model_and_the_lock_is_released(matrix, plain):
    model, expected = load(plain), plain.predict(matrix)
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.predict, np.split(matrix.astype(np.float64), 200)))
    assert_array_equal(np.concatenate(parts), expected)

    # With so long an interval, this thread runs again only if the other lets go of the lock.
    def score(x):
        for _ in range(2000):
            if seen:
                return
            model.predict(x)
        seen.append("too late")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        for x in (matrix, matrix.astype(np.float64)):
            seen = []
            thread = threading.Thread(target=score, args=(x,))
            thread.start()
            seen.append("in time")
            thread.join()
            assert seen == ["in time"]
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_a_model_that_has_threads(matrix, plain):
    model = load(plain, threads=2)
    expected = model.predict(matrix)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(model.predict(matrix), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_model_is_saved_and_pickled_whole(frame, xgb, tmp_path):
    model = load(xgb)
    model.save(tmp_path / "model.tael")
    model.save(tmp_path / "model.tael")
    xgb.save_model(tmp_path / "source.json")
    with pytest.raises(InputError, match="not an engine file"):
        load(tmp_path / "source.json").save(tmp_path / "source.json")
    engine = (tmp_path / "model.tael").read_bytes()
    for copy in (pickle.loads(pickle.dumps(model)), load(tmp_path / "model.tael"), load(engine)):
        assert copy.columns == list(frame)
        assert_array_equal(copy.predict(frame, raw=True), model.predict(frame, raw=True))


def test_dask_workers_score_partitions(frame, xgb):
    model = load(xgb)
    table = dask.dataframe.from_pandas(frame, npartitions=3)

    def score(part, model):
        return pd.Series(model.predict(part), part.index)

    scores = table.map_partitions(score, dask.delayed(model), meta=(None, "float32"))
    computed = scores.compute(scheduler="processes", num_workers=2)
    assert_array_equal(computed, model.predict(frame))
