from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import NDArray

version: str

_Tensor = tuple[str, str, tuple[int, ...]]

class ImportOptions:
    all_rounds: bool
    missing: float | None
    category_columns: list[str]
    extra_outputs: list[str]
    backend: str
    op_libraries: list[str]

class Backend:
    @staticmethod
    def open(device: str, table_bytes: int | None, resident: bool, /) -> Backend: ...

class Graph:
    @staticmethod
    def parse(content: bytes, options: ImportOptions, /) -> Graph: ...
    def save(self, path: str, /) -> None: ...
    def to_bytes(self) -> bytes: ...
    @property
    def format(self) -> str: ...
    def echo(self) -> Graph: ...
    def inputs(self) -> list[_Tensor]: ...
    def outputs(self) -> list[_Tensor]: ...
    def facts(self) -> list[tuple[str, str, bool]]: ...
    def score(self, raw: bool, /) -> str: ...
    def has_score(self) -> bool: ...

class Predictor:
    def __init__(
        self, graph: Graph, backend: Backend, threads: int, outputs: list[str], all_outputs: bool, /
    ) -> None: ...
    def outputs(self) -> list[_Tensor]: ...
    @staticmethod
    def explaining(
        graph: Graph, backend: Backend, threads: int, output: str, reference: list[NDArray[Any]], /
    ) -> Predictor: ...
    def fields(self) -> list[tuple[str, Literal["number", "category", "text", "hashed text"]]]: ...
    def match(self, names: list[str], /) -> tuple[list[int], str]: ...
    def expect_record(self, keys: list[Any], sources: list[int], /) -> None: ...
    def run_plain(self, x: object, keep_going: bool, /) -> Any: ...
    def run_tensors(self, arrays: list[NDArray[Any]], keep_going: bool, /) -> Any: ...
    def run_columns(
        self, columns: list[NDArray[Any] | tuple[NDArray[Any], list[str]]], keep_going: bool, /
    ) -> Any: ...

class Ticks:
    def __init__(
        self,
        graph: Graph,
        backend: Backend,
        carried: bool,
        window: int,
        states: list[tuple[str, str]],
        time_axis: int | None,
        /,
    ) -> None: ...
    def tick(self, values: NDArray[Any], /) -> NDArray[Any]: ...
    def prepare(self) -> None: ...
    def reset(self) -> None: ...
    def warm(self) -> bool: ...

_Log = Callable[[str], None]

def load_with_files(path: str, options: ImportOptions, /) -> tuple[Graph, list[str]]: ...
def score_file(
    graph: Graph,
    name: str,
    files: list[str],
    backend: Backend,
    threads: int,
    input: str,
    output: str,
    keywords: dict[str, Any],
    log: _Log,
    /,
) -> tuple[int, int, float | None, float | None]: ...
def verify_file(
    graph: Graph,
    name: str,
    backend: Backend,
    threads: int,
    input: str,
    expected: str,
    keywords: dict[str, Any],
    of_expected: dict[str, Any],
    log: _Log,
    /,
) -> tuple[bool, str]: ...
def build_file(
    graph: Graph,
    name: str,
    files: list[str],
    backend: Backend,
    threads: int,
    output: str,
    rows: list[NDArray[Any]],
    labels: list[str],
    keywords: dict[str, Any],
    log: _Log,
    /,
) -> str: ...
def inspect_as_json(
    graph: Graph, name: str, backend: Backend, batch: int, length: int, /
) -> str: ...
