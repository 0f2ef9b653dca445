"""Scores financial models in this process: tael.load("model.json").predict(frame)."""

from tael._decision import Decision
from tael._decision_jobs import Report, backfill, compare, report
from tael._errors import Error, GateError, InputError, ModelError, NotFoundError
from tael._model import Model, TensorInfo, load
from tael._model_jobs import Scored, Verified, build, inspect, score, verify
from tael._native import version as __version__
from tael._stream import Stream

__all__ = [
    "Decision",
    "Error",
    "GateError",
    "InputError",
    "Model",
    "ModelError",
    "NotFoundError",
    "Report",
    "Scored",
    "Stream",
    "TensorInfo",
    "Verified",
    "__version__",
    "backfill",
    "build",
    "compare",
    "inspect",
    "load",
    "report",
    "score",
    "verify",
]
