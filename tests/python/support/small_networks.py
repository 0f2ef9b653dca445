"""Seeded ONNX networks for the tests of precision and pruning, made without PyTorch."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save


class Network:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs = [], [], []

    def input(self, name, shape, dtype=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, dtype, ["batch", *shape]))
        return name

    def constant(self, values, name=None):
        values = np.asarray(values)
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        self.constants.append(numpy_helper.from_array(values, name or f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op, *inputs, name=None, **attributes):
        name = name or f"n{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        return name

    def weights(self, depth, width):
        return self.random.normal(size=(depth, width)) / np.sqrt(depth)

    def dense(self, x, weights, name=None):
        bias = self.random.normal(size=weights.shape[1]) / 10
        return self.add("Add", self.add("MatMul", x, weights, name=name), bias)

    def save(self, path, *outputs):
        ports = [helper.make_tensor_value_info(each, TensorProto.FLOAT, None) for each in outputs]
        graph = helper.make_graph(self.nodes, "network", self.inputs, ports, self.constants)
        save(
            helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]),
            path,
        )
        return path


def tower(path, column_scales):
    """Three layers and a probability. The first takes each column at its own scale."""
    net = Network()
    x = net.input("x", [len(column_scales)])
    first = net.weights(len(column_scales), 64) / np.asarray(column_scales)[:, None]
    x = net.add("Relu", net.dense(x, first, "first"))
    x = net.add("Relu", net.dense(x, net.weights(64, 32), "second"))
    return net.save(path, net.add("Sigmoid", net.dense(x, net.weights(32, 1), "last"), name="p"))


def encoder(path, fused, heads=4, size=8, idle_head=2):
    """One block. One head adds nothing, and the last quarter of its channels repeat the first."""
    net, width = Network(), heads * size
    ids = net.input("ids", ["length"], TensorProto.INT64)
    mask = net.add("Cast", net.input("mask", ["length"], TensorProto.INT64), to=TensorProto.FLOAT)
    bias = net.add("Unsqueeze", net.add("Mul", net.add("Sub", mask, 1.0), 1e4), [1, 2])
    x = net.add("Gather", net.constant(net.random.normal(size=(50, width)), "words"), ids)
    if fused:
        joint = net.dense(x, net.weights(width, 3 * width), "qkv")
        parts = [net.add("Slice", joint, [i * width], [(i + 1) * width], [2]) for i in range(3)]
    else:
        parts = [net.dense(x, net.weights(width, width), name) for name in "qkv"]
    q, k, v = (
        net.add("Transpose", net.add("Reshape", part, [0, 0, heads, size]), perm=order)
        for part, order in zip(parts, [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]], strict=True)
    )
    scores = net.add("Add", net.add("Mul", net.add("MatMul", q, k), size**-0.5), bias)
    mixed = net.add("MatMul", net.add("Softmax", scores), v)
    mixed = net.add("Reshape", net.add("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])
    out = net.weights(width, width)
    out[idle_head * size : (idle_head + 1) * size] = 0
    x = net.add("Add", x, net.dense(mixed, out, "out"))
    x = net.add("LayerNormalization", x, np.ones(width))
    up = net.weights(width, 48)
    hidden = net.add("Gelu", net.add("MatMul", x, np.hstack([up, up[:, :16]]), name="up"))
    x = net.add("Add", x, net.dense(hidden, net.weights(64, width), "down"))
    logits = net.dense(net.add("Gather", x, np.int64(0), axis=1), net.weights(width, 5), "head")
    return net.save(path, net.add("Softmax", logits, name="p"))


def texts(rows, seed=0):
    random = np.random.default_rng(seed)
    mask = (np.arange(9) < random.integers(2, 10, (rows, 1))).astype(np.int64)
    return {"ids": random.integers(1, 50, mask.shape) * mask, "mask": mask}


def data_flags(folder, feeds):
    for name, values in feeds.items():
        np.save(folder / f"{name}.npy", values)
    return [f"--data={name}={folder / name}.npy" for name in feeds]


def inspect(tael, path):
    return json.loads(tael("inspect", path, "--json").stdout)
