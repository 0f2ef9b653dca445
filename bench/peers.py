"""The other engines, each at its best settings for one thread and full precision.

A peer's library is imported only when it is loaded, so that any of them may be absent.
"""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from bench.model import ROWS, Array, Feed, Model


@dataclass(frozen=True)
class Predictor:
    call: Callable[[Any], Any]  # This alone is timed.
    argument: Callable[[Feed], Any] = lambda feed: feed[ROWS]
    scores: Callable[[Any], Array] = np.asarray

    def __call__(self, feed: Feed) -> Array:
        return self.scores(self.call(self.argument(feed)))


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    reads: Callable[[Model], bool]
    load: Callable[[Model], Predictor]
    specialist: bool = False  # Converts or compiles forests for speed, and has its own target.
    slow_to_build: bool = False  # Runs only on request.


def positive_class(probabilities: Array) -> Array:
    """What Tael gives for a binary classifier."""
    return probabilities[:, 1] if probabilities.shape[1:] == (2,) else probabilities


def xgboost_booster(path: Path) -> Any:
    import xgboost

    return xgboost.Booster({"nthread": 1}, model_file=path)


def native_booster(model: Model) -> Any:
    if model.format == "xgboost":
        return xgboost_booster(model.path)
    import lightgbm

    return lightgbm.Booster(model_file=model.path)


def _xgboost(model: Model) -> Predictor:
    booster = native_booster(model)
    return Predictor(lambda rows: booster.inplace_predict(rows, validate_features=False))


def _lightgbm(model: Model) -> Predictor:
    booster = native_booster(model)
    return Predictor(lambda rows: booster.predict(rows, num_threads=1))


def _as_onnx(model: Model) -> Path:
    if model.format == "onnx":
        return model.path
    path = model.derived(".onnx")
    if not path.exists():
        import onnxmltools
        from onnxmltools.convert.common.data_types import FloatTensorType

        types = [(ROWS, FloatTensorType([None, np.load(model.rows_path).shape[1]]))]
        booster = native_booster(model)
        if model.format == "xgboost":
            converted = onnxmltools.convert_xgboost(booster, initial_types=types)
        else:
            converted = onnxmltools.convert_lightgbm(booster, initial_types=types, zipmap=False)
        path.write_bytes(converted.SerializeToString())
    return path


def load_onnxruntime(model: Model) -> Predictor:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(_as_onnx(model), options, ["CPUExecutionProvider"])
    wanted = [session.get_outputs()[-1].name]  # A classifier's label comes first.
    if not model.is_forest:
        return Predictor(lambda feed: session.run(wanted, feed), dict, lambda result: result[0])
    name = session.get_inputs()[0].name
    return Predictor(
        lambda feed: session.run(wanted, feed),
        lambda feed: {name: feed[ROWS]},
        lambda result: positive_class(result[0]),
    )


def _openvino(model: Model) -> Predictor:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # So it reports nothing.
    import openvino

    # Left alone, it would compute in bfloat16 where the processor has it.
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": 1,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(model.path, "CPU", settings).create_infer_request()
    return Predictor(
        lambda feed: request.infer(feed, share_inputs=True, share_outputs=True),
        dict,
        lambda result: result[0].copy(),
    )


def _onedal(model: Model) -> Predictor:
    import daal4py

    daal4py.daalinit(1)
    path = model.derived(f"-onedal{metadata.version('daal')}.pickle")
    if not path.exists():
        with np.errstate(over="ignore"):  # On LightGBM's threshold of 1e300.
            path.write_bytes(pickle.dumps(daal4py.mb.convert_model(native_booster(model))))
    converted = pickle.loads(path.read_bytes())
    # Each of these serves only one batch size, so a call makes its own.
    algorithm = partial(
        daal4py.gbt_classification_prediction,
        nClasses=converted.n_classes_,
        fptype="float",
        resultsToEvaluate="computeClassProbabilities",
    )
    return Predictor(
        lambda rows: algorithm().compute(rows, converted.daal_model_).probabilities,
        scores=positive_class,
    )


def _tl2cgen(model: Model) -> Predictor:
    import tl2cgen
    import treelite

    library = model.derived("-tl2cgen.so")
    if not library.exists():
        load = getattr(treelite.frontend, f"load_{model.format}_model")
        trees = load(str(model.path))
        hints = model.derived("-branches.json")
        tl2cgen.annotate_branch(trees, tl2cgen.DMatrix(np.load(model.rows_path)), hints, nthread=1)
        settings = {"quantize": 1, "annotate_in": str(hints), "parallel_comp": 32}
        tl2cgen.export_lib(trees, "gcc", library, settings, nthread=1)
    predictor = tl2cgen.Predictor(library, nthread=1)
    return Predictor(
        predictor.predict,
        lambda feed: tl2cgen.DMatrix(feed[ROWS].astype(predictor.threshold_type)),
    )


def _lleaves(model: Model, blocked: bool) -> Predictor:
    import lleaves

    compiled = lleaves.Model(str(model.path))
    block = 34 if blocked else compiled.num_trees()
    cache = model.derived(f"-lleaves{block}.o")
    # With all of a large forest's trees inlined in one block, it takes over 25 minutes.
    compiled.compile(str(cache), fblocksize=block, finline=blocked, fcodemodel="small")
    return Predictor(
        lambda rows: compiled.predict(rows, n_jobs=1), lambda feed: feed[ROWS].astype(np.float64)
    )


def _is_boosted(model: Model) -> bool:
    return model.format != "onnx"


def _is_lightgbm(model: Model) -> bool:
    return model.format == "lightgbm"


# The first that reads a model gives the outputs that Tael's must match.
PEERS = (
    Peer("XGBoost", "xgboost", lambda model: model.format == "xgboost", _xgboost),
    Peer("LightGBM", "lightgbm", _is_lightgbm, _lightgbm),
    Peer("ONNX Runtime", "onnxruntime", lambda model: True, load_onnxruntime),
    Peer("OpenVINO", "openvino", lambda model: not model.is_forest, _openvino),
    Peer("oneDAL", "daal4py", _is_boosted, _onedal, specialist=True),
    Peer("TL2cgen", "tl2cgen", _is_boosted, _tl2cgen, True, slow_to_build=True),
    Peer("lleaves", "lleaves", _is_lightgbm, lambda m: _lleaves(m, True), True, True),
    # Its authors advise this setting for single rows.
    Peer("lleaves unblocked", "lleaves", _is_lightgbm, lambda m: _lleaves(m, False), True, True),
)
