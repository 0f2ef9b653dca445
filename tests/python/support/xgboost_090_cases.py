"""xgboost_090_cases.py FOLDER: under XGBoost 0.90, writes each booster and its scores."""

import sys

import numpy as np
import tree_rows
import xgboost

x, signal = tree_rows.training_data(0, np.float32)
data = xgboost.DMatrix(x, (signal > 0).astype(np.float32))
expected = {"rows": x}
for name in ["gbtree", "dart", "gblinear"]:
    options = {"objective": "binary:logistic", "base_score": 0.2, "nthread": 1, "silent": 1}
    trained = xgboost.train(options | {"booster": name, "max_depth": 2}, data, 3)
    trained.save_model(f"{sys.argv[1]}/{name}")
    expected[name] = trained.predict(data)
np.savez(f"{sys.argv[1]}/expected.npz", **expected)
