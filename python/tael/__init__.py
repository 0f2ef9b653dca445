"""Scores financial models in this process: tael.load("model.json").predict(frame)."""

from tael._decision import Decision
from tael._errors import Error, GateError, InputError, ModelError, NotFoundError
from tael._jobs import backfill, build
from tael._model import Model, TensorInfo, load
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
    "Stream",
    "TensorInfo",
    "__version__",
    "backfill",
    "build",
    "load",
]
