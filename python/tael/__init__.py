"""Scores financial models in this process: tael.load("model.json").predict(frame)."""

from tael._errors import Error, InputError, ModelError, NotFoundError
from tael._model import Model, TensorInfo, load
from tael._native import version as __version__
from tael._stream import Stream

__all__ = [
    "Error",
    "InputError",
    "Model",
    "ModelError",
    "NotFoundError",
    "Stream",
    "TensorInfo",
    "__version__",
    "load",
]
