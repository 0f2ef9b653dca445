"""Runs an ONNX file through Tael and through ONNX Runtime."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

OTHER_OPSETS = '"ai.onnx.ml": 3, "com.microsoft": 1, "local": 1'


def save(folder, text, opset=17, **initializers):
    """Writes a model given in ONNX's text syntax, from its graph's name on."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, {OTHER_OPSETS}]>'
    model = onnx.parser.parse_model(header + text)
    for name, values in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    path = folder / "model.onnx"
    onnx.save(model, path)
    return path


def run_arguments(path, feeds, folder):
    arguments = ["run", path, "--threads", 1, "-o", folder / "out"]
    for number, (name, values) in enumerate(feeds.items()):
        values = np.asarray(values)
        np.save(folder / f"{number}.npy", values.astype(str) if values.dtype == object else values)
        arguments += ["--input", f"{name}={folder / f'{number}.npy'}"]
    return arguments


def read_outputs(folder):
    return {file.stem: np.load(file) for file in (folder / "out").iterdir()}


def run(tael, path, feeds, *options):
    with tempfile.TemporaryDirectory() as name:
        tael(*run_arguments(path, feeds, Path(name)), *options)
        return read_outputs(Path(name))


def refusal(tael, path, feeds, *options):
    with tempfile.TemporaryDirectory() as name:
        return tael.refusal(*run_arguments(path, feeds, Path(name)), *options)


def session_for(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def run_onnxruntime(path, feeds):
    """Its outputs by name, with a ZipMap's as a matrix."""
    session = session_for(path)
    results = {}
    for output, values in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        if isinstance(values, list):
            values = np.array([list(row.values()) for row in values], np.float32)
        results[output.name.replace("/", "_")] = values
    return results


def assert_close(actual, expected, tolerance, name=""):
    assert actual.shape == expected.shape, name
    if expected.dtype.kind in "OU":
        assert actual.tolist() == expected.tolist(), name
        return
    assert actual.dtype == expected.dtype, name
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_agrees(tael, path, feeds, tolerance=1e-5):
    """Returns Tael's outputs, once they have matched ONNX Runtime's."""
    actual = run(tael, path, feeds)
    expected = run_onnxruntime(path, feeds)
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_close(actual[name], values, tolerance, name)
    return actual


def assert_rows_stand_alone(tael, path, feeds, together):
    """The last row has the same bits alone as in `together`, and Tael has proved that it must."""
    assert "each computed alone" in tael("inspect", path).stdout
    alone = run(tael, path, {name: values[-1:] for name, values in feeds.items()})
    for name, values in together.items():
        assert alone[name].tobytes() == values[-1:].tobytes(), name
