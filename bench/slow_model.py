"""A model whose cost can be chosen, and that gains nothing from batching."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser


def write_slow(path: Path, layers: int) -> Path:
    """It takes `x`, in rows of four. Each layer costs 8 MFLOP a row."""
    steps = "".join(f"m{i} = MatMul(h{i}, w) h{i + 1} = Relu(m{i}) " for i in range(layers))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        slow (float[N, 4] x) => (float[N] y) {{
        wide = MatMul(x, spread) h0 = Reshape(wide, shape) {steps}
        y = ReduceMean<axes=[1, 2], keepdims=0>(h{layers}) }}""")
    random = np.random.default_rng(0)
    weights = {
        "spread": random.normal(size=(4, 64 * 256)).astype(np.float32),
        "w": random.normal(scale=(2 / 256) ** 0.5, size=(256, 256)).astype(np.float32),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([0, 64, 256]), "shape"))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path
