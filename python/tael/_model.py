import logging
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tael._errors import InputError
from tael._feeder import Feeder
from tael._html import model_as_html
from tael._live import categorical_columns, comes_from, export, lightgbm_categories
from tael._native import Backend, Graph, ImportOptions, Predictor, Ticks, load_with_files
from tael._stream import Stream

Path = str | os.PathLike[str]

_MOST_THREADS = 1024
_PICKLE_VERSION = 1


class TensorInfo(NamedTuple):
    name: str
    dtype: str  # As NumPy spells it, or "string".
    shape: tuple[int, ...]  # -1 for an extent that varies, such as the batch.


class _Settings(NamedTuple):
    """Pickles hold these in order, so new ones go last and have defaults."""

    device: str
    threads: int
    op_libraries: list[str]
    table_memory: int | None
    resident: bool


class Model:
    """A model that is ready to run, as `load` gives it. Threads may share one, and it pickles."""

    def __init__(self, graph: Graph, settings: _Settings) -> None:
        threads = settings.threads
        if not isinstance(threads, int) or not 1 <= threads <= _MOST_THREADS:
            raise InputError(f"threads must be from 1 to {_MOST_THREADS}, not {threads!r}")
        if (settings.table_memory or 0) < 0:
            raise InputError("table_memory must not be negative")
        self._graph = graph
        self._settings = settings
        self._threads = threads
        self._backend = Backend.open(settings.device, settings.table_memory, settings.resident)
        self._last_explainer: tuple[str, list[NDArray[Any]], Feeder] | None = None
        self._feeders: dict[tuple[tuple[str, ...], bool], Feeder] = {}
        self._has_score = graph.has_score()
        first = graph.score(False) if self._has_score else self.outputs[0].name
        self._scores = self._feeder([first], all_outputs=False)
        checks_types = bool(self._scores.float64_groups)
        self._score_plain = self._scores.run if checks_types else self._scores.predictor.run_plain
        self._files: list[str] = []  # That it was read from.

    @property
    def inputs(self) -> list[TensorInfo]:
        return [TensorInfo(*tensor) for tensor in self._graph.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """All that `run` can give, with those that are computed only on request."""
        return [TensorInfo(*tensor) for tensor in self._graph.outputs()]

    @property
    def columns(self) -> list[str]:
        """The columns of a table, in the order that an array must have them."""
        return [name for name, _ in self._scores.fields]

    @property
    def facts(self) -> dict[str, str]:
        """What `tael inspect` says of the model, such as its objective."""
        return {name: text for name, text, _ in self._graph.facts()}

    def predict(
        self, x: Any, raw: bool = False, keep_going: bool = False, select: str = ""
    ) -> NDArray[Any]:
        """The scores of `tael score`: one for each row, or [rows, k] where a row has several.

        `x` is an array, a data frame, an Arrow table, a dictionary of arrays by input or column,
        or a list of rows. `raw` gives margins, and `select` another output. A bad row raises
        InputError, or with `keep_going` gets NaN and a warning.
        """
        scores: NDArray[Any]
        if raw or select or not self._has_score:
            if raw and select:
                raise InputError("give raw or select, not both")
            output = select or self._graph.score(raw)
            scores = self._feeder([output], all_outputs=False).run(x, keep_going)
        elif (scores := self._score_plain(x, keep_going)) is None:
            scores = self._scores.run(x, keep_going)
        return scores

    def run(
        self, x: Any, outputs: Sequence[str] = (), keep_going: bool = False
    ) -> dict[str, NDArray[Any]]:
        """The model's usual outputs, or those named, in their own shapes."""
        feeder = self._feeder([outputs] if isinstance(outputs, str) else outputs, all_outputs=True)
        names = [name for name, _, _ in feeder.predictor.outputs()]
        return dict(zip(names, feeder.run(x, keep_going), strict=True))

    def explain(
        self, x: Any, reference: Any = None, output: str = "", keep_going: bool = False
    ) -> NDArray[np.float64]:
        """Each column's share of each row's margin, in the order of `columns`, and then the bias.

        The shape is [rows, columns + 1], or [rows, k, columns + 1] where a row has k margins.
        `reference` holds typical rows to compare with, in any form that `x` may have; a network
        needs it. `output` names another output to explain.
        """
        group = [] if reference is None else self._echo.run(reference, keep_going=False)
        last = self._last_explainer
        if last is None or last[0] != output or not _are_same(last[1], group):
            predictor = Predictor.explaining(
                self._graph, self._backend, self._threads, output, group
            )
            last = self._last_explainer = output, group, Feeder(self._graph, predictor)
        attributions: NDArray[np.float64] = last[2].run(x, keep_going)
        return attributions

    def stream(
        self,
        window: int | None = None,
        *,
        carried: bool = False,
        states: Mapping[str, str] | None = None,
        time_axis: int | None = None,
    ) -> Stream:
        """Runs a model of sequences a tick at a time: over a sliding window, or with its state
        carried. `states` gives, for each input that is a state, the output with its next value.
        """
        pairs = list((states or {}).items())
        return Stream(Ticks(self._graph, self._backend, carried, window or 0, pairs, time_axis))

    def save(self, path: Path) -> None:
        """Writes an engine file, whole or not at all. It replaces no other kind of file."""
        self._graph.save(os.fspath(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_PICKLE_VERSION, self._graph.to_bytes(), *self._settings)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name} {dtype}{list(shape)}" for name, dtype, shape in self.inputs)
        return f"<tael.Model {self._graph.format}: {inputs}>"

    def _repr_html_(self) -> str:
        """How a notebook shows it."""
        return model_as_html(self._graph, self._scores, self._settings.device)

    @cached_property
    def _echo(self) -> Feeder:
        """Gives the tensors that the model would be fed."""
        predictor = Predictor(self._graph.echo(), Backend.open("cpu", None, False), 1, [], True)
        return Feeder(self._graph, predictor)

    def _feeder(self, outputs: Sequence[str], all_outputs: bool) -> Feeder:
        key = tuple(outputs), all_outputs
        if key not in self._feeders:
            predictor = Predictor(
                self._graph, self._backend, self._threads, list(outputs), all_outputs
            )
            self._feeders[key] = Feeder(self._graph, predictor)
        return self._feeders[key]


def _are_same(first: list[NDArray[Any]], second: list[NDArray[Any]]) -> bool:
    return len(first) == len(second) and all(
        np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
        for a, b in zip(first, second, strict=True)
    )


def load(
    model: Any,
    *,
    check: Any = None,
    example: Any = None,
    device: str = "cpu",
    threads: int = 1,
    table_memory: int | None = None,
    resident: bool = False,
    all_rounds: bool = False,
    missing: float | None = None,
    category_columns: Sequence[str] = (),
    extra_outputs: Sequence[str] = (),
    op_libraries: Sequence[Path] = (),
    backend: str = "native",
) -> Model:
    """Loads a model file, an engine file, the bytes of either, or a live model.

    A live model is copied. It may be a scikit-learn pipeline, a model of XGBoost, LightGBM,
    CatBoost, optbinning, statsmodels, InterpretML or ONNX, or a torch.nn.Module. With some rows as
    `check`, loading fails unless it scores them as the original does. `example` has rows that only
    show the inputs' shapes and types. `threads` is how many share one call. The other options are
    those of the command line.
    """
    if backend not in ("native", "onnxruntime"):
        raise InputError(f"backend is native or onnxruntime, not {backend!r}")
    files: list[str] = []
    options = ImportOptions()
    options.backend = backend
    options.all_rounds = all_rounds
    options.missing = missing
    options.category_columns = list(category_columns)
    options.extra_outputs = list(extra_outputs)
    options.op_libraries = [os.path.abspath(library) for library in op_libraries]
    is_file = isinstance(model, str | os.PathLike | bytes | bytearray | memoryview)
    if check is not None and (is_file or type(model).__name__ == "ModelProto"):
        raise InputError("check needs the fitted object, to compare with. For a file, use verify")
    if isinstance(model, str | os.PathLike):
        graph, files = load_with_files(os.fspath(model), options)
    elif isinstance(model, bytes | bytearray | memoryview):
        graph = Graph.parse(bytes(model), options)
    else:
        graph = _graph_of_live(model, check if example is None else example, options)
    for name, text, is_a_choice in graph.facts():
        if is_a_choice:
            logging.getLogger("tael").warning("%s: %s", name, text)
    loaded = Model(graph, _Settings(device, threads, options.op_libraries, table_memory, resident))
    loaded._files = files
    if check is not None:
        from tael._fitted.check import prove_equal

        graph.add_fact("check", prove_equal(model, loaded, check))
    return loaded


def _graph_of_live(model: Any, rows: Any, options: ImportOptions) -> Graph:
    if (content := export(model, options)) is not None:
        if comes_from(model, "lightgbm") and not options.category_columns:
            options.category_columns = lightgbm_categories(model, categorical_columns(rows))
        return Graph.parse(content, options)
    from tael._fitted import describe  # Only here, so that scoring a file never pays for it.

    return describe(model, rows, options)


def _unpickle(version: int, engine: bytes, *state: Any) -> Model:
    """Pickles name this function, so it stays here."""
    if version > _PICKLE_VERSION:
        raise InputError("a newer Tael pickled this model: upgrade this one")
    settings = _Settings(*state)
    options = ImportOptions()
    options.op_libraries = settings.op_libraries
    return Model(Graph.parse(engine, options), settings)
