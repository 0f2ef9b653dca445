"""Makes checkpoints under Treelite 2 or 3, whose loaders cannot read the libraries of today.

As a script: treelite_cases.py FOLDER writes NAME.tl and NAME.npz for each.
"""

import sys
from pathlib import Path

import numpy as np
import treelite

# The comparison, the threshold or the categories, and where missing values go, for two splits.
SPLITS = [
    ("<", 0.5, True),
    ("<=", -1.0, False),
    (">", 0.5, True),
    (">=", 1.0, False),
    (None, [0, 2], True),
]
CASES = {
    "sigmoid": ("float32", {"pred_transform": "sigmoid", "sigmoid_alpha": 0.7, "global_bias": 0.3}),
    "average": ("float64", {"average_tree_output": True}),
    "classes": ("float32", {"num_class": 3, "pred_transform": "softmax"}),
    "vectors": (
        "float64",
        {"num_class": 3, "average_tree_output": True, "pred_transform": "identity_multiclass"},
    ),
}


def build(name, random):
    dtype, options = CASES[name]
    types = {"threshold_type": dtype, "leaf_output_type": dtype}
    builder = treelite.ModelBuilder(num_feature=3, **types, **options)
    for number in range(15):
        tree = treelite.ModelBuilder.Tree(**types)
        for node in (0, 1):
            test, value, missing_goes_left = SPLITS[(number + 2 * node) % len(SPLITS)]
            children = {"left_child_key": 2 * node + 1, "right_child_key": 2 * node + 2}
            if test is None:
                tree[node].set_categorical_test_node(2, value, missing_goes_left, **children)
            else:
                tree[node].set_numerical_test_node(
                    node, test, value, missing_goes_left, threshold_type=dtype, **children
                )
        for node in (2, 3, 4):
            value = random.random(3).tolist() if name == "vectors" else random.normal()
            tree[node].set_leaf_node(value, leaf_value_type=dtype)
        tree[0].set_root()
        builder.append(tree)
    return builder.commit()


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for case in CASES:
        model = build(case, generator)
        model.serialize(str(Path(sys.argv[1]) / f"{case}.tl"))
        rows = generator.choice([-2, -1, 0, 0.5, 1, 2, 2.5, np.nan], (200, 3)).astype("f4")
        rows[:, 2] = np.abs(rows[:, 2])
        np.savez(Path(sys.argv[1]) / case, rows=rows, scores=treelite.gtil.predict(model, rows))
