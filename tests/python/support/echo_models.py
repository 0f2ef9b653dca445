"""Tiny ONNX models whose scores are their inputs, so that a test sees what Tael read."""

import csv
import io

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` are lists of (name, element type, shape)."""
    graph = helper.make_graph(
        nodes,
        "echo",
        [helper.make_tensor_value_info(*each) for each in inputs],
        [helper.make_tensor_value_info(*each) for each in outputs],
        [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def echo(path, inputs, batch="batch"):
    """Joins inputs of {name: (element type, width)} as one float64 row."""
    nodes = [helper.make_node("Cast", [n], [f"{n}!"], to=TensorProto.DOUBLE) for n in inputs]
    nodes.append(helper.make_node("Concat", [f"{n}!" for n in inputs], ["y"], axis=1))
    width = sum(width for _, width in inputs.values())
    declared = [(name, kind, [batch, width]) for name, (kind, width) in inputs.items()]
    return save(path, nodes, declared, [("y", TensorProto.DOUBLE, [batch, width])])


def by_name(path, *names):
    return echo(path, dict.fromkeys(names, (TensorProto.DOUBLE, 1)))


def by_position(path, width, kind=TensorProto.DOUBLE):
    return echo(path, {"x": (kind, width)})


def look_up(path):
    """Gives 10, 20 or 30 for the index 0, 1 or 2, and fails a row with any larger."""
    return save(
        path,
        [helper.make_node("Gather", ["table", "index"], ["y"])],
        [("index", TensorProto.INT64, ["batch", 1])],
        [("y", TensorProto.FLOAT, ["batch", 1])],
        {"table": np.array([10, 20, 30], np.float32)},
    )


def rows_of(done):
    """The rows that a run printed, without their header."""
    return list(csv.reader(io.StringIO(done.stdout, newline="")))[1:]
