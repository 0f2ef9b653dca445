"""Training data and hard rows for tree models. Needs only NumPy, of any version."""

import numpy as np

CATEGORICAL_FEATURES = [5, 6]

ZERO_BAND = float(np.float32(1e-35))  # LightGBM reads anything this small as 0.
ODD_VALUES = [np.nan, 0.0, -0.0, 1e-45, -1e-45, ZERO_BAND, -ZERO_BAND, 2e-35, -2e-35, 3e38, -3e38]
ODD_CODES = [-1, -0.5, -0.999, 0.5, 2.999, 31, 32, 63, 64, 70, 1000, 2**24, 2**31, 2**32 + 1]


def training_data(seed, dtype, rows=400):
    """Features of every habit, and a signal that depends on all of them."""
    random = np.random.default_rng(seed)
    x = np.column_stack(
        [
            random.normal(size=rows),  # Never missing in training.
            random.normal(size=rows),
            random.normal(size=rows) * (random.random(rows) < 0.5),  # Often zero.
            np.round(200_000 + random.random(rows), 2),  # Cents that float32 cannot tell apart.
            random.integers(-2, 4, rows),
            random.integers(0, 3, rows),
            random.integers(0, 40, rows),  # Codes that need a second word of bits.
        ]
    )
    effects = random.normal(size=40)
    signal = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] + 2 * (x[:, 2] == 0) + 3 * (x[:, 3] % 1)
    signal += 0.4 * x[:, 4] + 2 * (x[:, 5] == 0) + 1.5 * effects[x[:, 6].astype(int)]
    for feature, effect in [(1, 2), (4, -2), (6, 2)]:
        missing = random.random(rows) < 0.15
        x[missing, feature] = np.nan
        signal += effect * missing
    return x.astype(dtype), (signal - signal.mean()) / signal.std()


def labels(kind, signal):
    return {
        "real": signal,
        "binary": (signal > 0.4).astype(float),
        "share": 1 / (1 + np.exp(-signal)),
        "positive": np.exp(signal),
        "classes": np.digitize(signal, [-0.3, 0.8]),
        "reals": np.column_stack([signal, signal**2, -signal]),
        "binaries": np.column_stack([signal > 0.4, signal < -1]).astype(float),
    }[kind]


def with_values(x, settings, copies=6):
    """For each (feature, value), some rows of x with that value put in."""
    random = np.random.default_rng(0)
    rows = x[random.integers(0, len(x), len(settings) * copies)]
    for i, (feature, value) in enumerate(settings):
        rows[i * copies : (i + 1) * copies, feature] = value
    return rows


def hard_rows(x, thresholds):
    """x, and rows on each (feature, threshold), beside it, and with odd values. All are finite."""
    number = x.dtype.type
    settings = [(feature, value) for feature in range(x.shape[1]) for value in ODD_VALUES]
    settings += [(f, code) for f in CATEGORICAL_FEATURES if f < x.shape[1] for code in ODD_CODES]
    for feature, threshold in sorted(set(thresholds)):
        if abs(threshold) < np.finfo(number).max:
            on = number(threshold)
            beside = [np.nextafter(on, number(side)) for side in (-np.inf, np.inf)]
            settings += [(feature, value) for value in [on, *beside]]
    uniform = np.repeat(np.array([[np.nan], [0], [-0.5]], x.dtype), x.shape[1], axis=1)
    return np.vstack([x, with_values(x, settings), uniform])


def infinite_rows(x):
    return with_values(x, [(f, value) for f in range(x.shape[1]) for value in (-np.inf, np.inf)])


def lightgbm_thresholds(booster):
    nodes = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    for node in nodes:
        if "left_child" in node:
            nodes += [node["left_child"], node["right_child"]]
            if node["decision_type"] == "<=":
                yield node["split_feature"], node["threshold"]
