"""Small models whose right answers are plain, laid out as Triton lays them out."""

import numpy as np
import onnx
import onnx.parser


def write_onnx(path, text, **initializers):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 17]>' + text)
    for name, values in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def write_config(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.pbtxt").write_text(text)


def tensor(kind, name, data_type, dims, more=""):
    return f'{kind} [{{ name: "{name}" data_type: TYPE_{data_type} dims: {dims} {more} }}]\n'


def parameters(values):
    entry = 'parameters {{ key: "{}" value {{ string_value: "{}" }} }}\n'
    return "".join(entry.format(key, value) for key, value in values.items())


def step(model, inputs, outputs):
    maps = [f'input_map {{ key: "{k}" value: "{v}" }}' for k, v in inputs.items()]
    maps += [f'output_map {{ key: "{k}" value: "{v}" }}' for k, v in outputs.items()]
    return f'step {{ model_name: "{model}" model_version: -1 {" ".join(maps)} }}\n'


def ensemble_config(steps, inputs=None, outputs=None):
    return (
        'platform: "ensemble" max_batch_size: 8\n'
        + (inputs or tensor("input", "a", "FP32", [3]))
        + (outputs or tensor("output", "b", "FP32", [3]))
        + f"ensemble_scheduling {{ {''.join(steps)} }}"
    )


def write_scale(path, factor=2):
    """y = factor * x, for rows of three."""
    text = "scale (float[N, 3] x) => (float[N, 3] y) { y = Mul(x, factor) }"
    return write_onnx(path, text, factor=np.float32(factor))


def add_scale(repository, name="scale", config="", version=1, factor=2, max_batch_size=8):
    write_scale(repository / name / str(version) / "model.onnx", factor)
    write_config(
        repository / name,
        f'backend: "onnxruntime" max_batch_size: {max_batch_size}\n'
        + tensor("input", "x", "FP32", [3])
        + tensor("output", "y", "FP32", [3])
        + config,
    )


def write_lookup(path):
    """y = 10 * index, and a row whose index is above 4 fails."""
    text = "lookup (int64[N] index) => (float[N] y) { y = Gather(table, index) }"
    return write_onnx(path, text, table=10 * np.arange(5, dtype=np.float32))


def rows(count, width=3, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)


def training_table(classes=2):
    """Rows of five features, some missing, and their classes."""
    x = rows(300, 5, seed=1)
    y = np.digitize(x[:, 0] + x[:, 1] * x[:, 2], np.linspace(-1, 1, classes + 1)[1:-1])
    x[::7, 1] = np.nan
    return x, y


def train_xgboost(path, classes=2, objective=None, names=None):
    import xgboost

    x, y = training_table(classes)
    options = {"objective": objective or "binary:logistic", "max_depth": 3, "nthread": 1}
    options |= {"num_class": classes} if classes > 2 else {}
    booster = xgboost.train(options, xgboost.DMatrix(x, y, feature_names=names, nthread=1), 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    booster.save_model(path)
    return booster


def train_lightgbm(path):
    import lightgbm

    x, y = training_table()
    options = {"objective": "binary", "num_leaves": 7, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(options, lightgbm.Dataset(x.astype(np.float64) / 3, y), 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    booster.save_model(path)
    return booster
