"""Times Tael beside its peers. See docs/performance.md."""

import os

# One thread for every peer. The libraries read these as they are imported.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[_variable] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
