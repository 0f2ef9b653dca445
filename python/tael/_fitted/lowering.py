"""From expressions to a graph. Columns that take the same operation go through it as one matrix."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tael._errors import ModelError
from tael._fitted.blocks import MANY_TABLES, Block, grid_tree, trees_graph
from tael._fitted.expressions import COMPARISONS, FLOAT64, FORMULA_NAMES, Expr, table
from tael._fitted.lookups import Keys, absent_number, category_index, is_number, number_index
from tael._native import GraphBuilder

# A matrix is joined from slices of others, unless it would take this many more than there are
# others. Then its columns are picked one by one.
_MOST_EXTRA_SLICES = 16

Place = tuple[int, int]  # A value of the graph, and a column of it.


def category_name(key: Any) -> str:
    """The cell that a table would hold."""
    if not is_number(key):
        return str(key)
    return str(int(key)) if float(key).is_integer() else repr(float(key))


@dataclass
class _Use:
    """How the model reads one raw column."""

    as_number: bool = False
    as_text: bool = False
    keys: list[Keys] = field(default_factory=list)

    def names(self) -> list[str]:
        """All its categories, in the order of a look-up's keys."""
        names = {category_name(key) for keys in self.keys for key in keys.values}
        if self.keys and all(keys.takes_missing for keys in self.keys):
            names.add(self.missing_name())
        return sorted(names)

    def missing_name(self) -> str:
        """What the readers of tables put in the place of a missing category."""
        knows_empty = any(isinstance(k, str) and not k for keys in self.keys for k in keys.values)
        return "(missing)" if knows_empty else ""

    def has_only_numbers(self) -> bool:
        known = [key for keys in self.keys for key in keys.values]
        return bool(known) and all(is_number(key) for key in known)

    def takes_unknown(self) -> bool:
        return all(keys.takes_unknown for keys in self.keys)


class Lowering:
    """The inputs are "features", for the raw columns that are numbers, and "categories"."""

    def __init__(self, outputs: Iterable[Expr], names: Sequence[str] | None, kept: range) -> None:
        """`kept` has the raw columns to take even if no output reads them."""
        self.builder = GraphBuilder()
        self.has_thresholds = False  # Then a change in a last bit can change a score by much.
        self._names = names
        self._uses = {position: _Use() for position in kept}
        self._stand_ins: dict[Expr, Expr] = {}
        self._find_uses(outputs)
        self._raw_places: dict[int, Place] = {}
        self._add_inputs()
        self._places: dict[Expr, Place] = {}
        self._positions: dict[int, tuple[Expr, list[str]]] = {}
        self._blocks: dict[Block, dict[str, int]] = {}

    @property
    def columns(self) -> list[int]:
        """The positions of the raw columns that the graph takes."""
        return sorted(self._uses)

    def matrix(self, columns: Sequence[Expr]) -> int:
        """The value of the graph that has these columns."""
        columns = [self._stand_in(column) for column in columns]
        new = [column for column in dict.fromkeys(columns) if column not in self._places]
        sharers = Counter(column.args[0] for column in new if column.op == "table")
        groups: dict[Any, list[Expr]] = {}
        for column in new:
            groups.setdefault(_group_of(column, sharers), []).append(column)
        for group in groups.values():
            if group := [column for column in group if column not in self._places]:
                places = getattr(self, "_add_" + group[0].op)(group)
                self._places.update(zip(group, places, strict=True))
                self.builder.name_new_nodes(_NODE_NAMES.get(group[0].op, "arithmetic"))
        return self._join([self._places[column] for column in columns])

    def _find_uses(self, outputs: Iterable[Expr]) -> None:
        pending: list[Any] = list(outputs)
        seen, tests = set(), []
        while pending:
            item = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            self.has_thresholds |= (
                item.kind == "part" if isinstance(item, Block) else item.op == "bins"
            )
            if isinstance(item, Block):
                is_text = [dtype == "string" for dtype in _input_types(item)]
                for columns, as_text in zip(item.inputs, is_text, strict=True):
                    pending += self._note_texts(columns) if as_text else columns
            elif item.op == "raw":
                self._use(item).as_number = True
            elif item.op == "absent":
                tests.append(item)
            elif item.op == "category":
                self._use(item.args[0]).keys.append(item.data)
            elif item.op == "fill" and len(item.args) == 1:
                raise ModelError(
                    f"an imputer takes {self._name(min(item.sources))} for text, and a later step "
                    "takes it for a number"
                )
            else:
                pending += [item.data[0]] if item.op == "element" else item.args
        for test in tests:
            self._stand_ins[test] = self._test_of_absence(test.args[0], test.data)

    def _test_of_absence(self, column: Expr, mark: Any) -> Expr:
        use = self._use(column)
        if use.as_number or not (use.keys or use.as_text or isinstance(mark, str)):
            use.as_number = True
            return absent_number(column, mark)
        keys = Keys([] if mark is None else [mark])
        use.keys.append(keys)
        return table(category_index(column, keys), np.arange(keys.unknown + 1) != keys.unknown)

    def _note_texts(self, columns: list[Expr]) -> list[Expr]:
        """Notes the raw columns among these as text, and returns the others."""
        sources = [_beneath_fills(column) for column in columns]
        for source in sources:
            if source.op == "raw":
                self._use(source).as_text = True
        return [source for source in sources if source.op != "raw"]

    def _use(self, column: Expr) -> _Use:
        return self._uses.setdefault(column.data, _Use())

    def _name(self, position: int) -> str:
        return f"the column {self._names[position] if self._names else position!r}"

    def _add_inputs(self) -> None:
        inputs: dict[tuple[str, str], dict[int, Any]] = {
            ("features", "float64"): {},
            ("categories", "string"): {},
        }
        numbers, texts = inputs.values()
        for rank, position in enumerate(self.columns):
            use, name = self._uses[position], self._names[position] if self._names else ""
            if use.as_number and (use.as_text or (use.keys and not use.has_only_numbers())):
                raise ModelError(f"{self._name(position)} is read both as a number and as text")
            if use.as_number or not (use.keys or use.as_text):
                numbers[position] = name, rank, [], False, True
            else:
                known = use.names() if any(keys.values for keys in use.keys) else []
                texts[position] = name, rank, known, use.has_only_numbers(), use.takes_unknown()
        for (name, dtype), columns in inputs.items():
            if columns:
                value = self.builder.input(name, dtype, list(columns.values()))
                self._raw_places |= {position: (value, i) for i, position in enumerate(columns)}

    def _stand_in(self, column: Expr) -> Expr:
        """The same column, in terms that have operators."""
        while column.op in ("rising", "fill"):
            column = column.args[-1]
        if column.op == "absent":
            column = self._stand_ins[column]
        if column.op != "table" or column.args[0].op != "category":
            return column
        if column not in self._stand_ins:
            self._stand_ins[column] = table(self._category(column.args[0]), column.data)
        return self._stand_ins[column]

    def _category(self, category: Expr) -> Expr:
        """Encoders of one column may know different categories. They share one look-up of all."""
        if category not in self._stand_ins:
            (column,), keys = category.args, category.data
            use = self._uses[column.data]
            if use.as_number:
                return self._stand_ins.setdefault(category, number_index(column, keys))
            if column.data not in self._positions:
                self._positions[column.data] = Expr("position", [column]), use.names()
            position, names = self._positions[column.data]
            places = {use.missing_name(): keys.missing}
            places |= {category_name(key): place for place, key in enumerate(keys.values)}
            found = [places.get(name, keys.unknown) for name in names]
            self._stand_ins[category] = table(position, [*found, keys.unknown])
        return self._stand_ins[category]

    def _join(self, places: Sequence[Place]) -> int:
        runs: list[list[int]] = []
        for value, column in places:
            if runs and runs[-1][0] == value and runs[-1][1] + runs[-1][2] == column:
                runs[-1][2] += 1
            else:
                runs.append([value, column, 1])
        values = list(dict.fromkeys(value for value, _ in places))
        if len(runs) <= len(values) + _MOST_EXTRA_SLICES:
            return self._concat([self.builder.slice(*run) for run in runs])
        widths = [self.builder.width(value) for value in values]
        starts = dict(zip(values, np.cumsum([0, *widths]), strict=False))
        picks = np.array([starts[value] + column for value, column in places], np.int64)
        return self._node("Gather", self._concat(values), self.builder.numbers(picks), axis=1)

    def _concat(self, values: list[int]) -> int:
        return values[0] if len(values) == 1 else self._node("Concat", *values, axis=1)

    def _node(self, op: str, *inputs: int, **attributes: int | str) -> int:
        return self.builder.node(op, list(inputs), attributes)

    def _numbers(self, values: Any) -> int:
        return self.builder.numbers(np.ascontiguousarray(values, FLOAT64))

    def _spread(self, value: int, group: list[Expr]) -> list[Place]:
        """The group's places in a value, which has one column if its operands all had."""
        width = self.builder.width(value)
        return [(value, index % width) for index in range(len(group))]

    def _operands(self, group: list[Expr], first: int = 0) -> list[int]:
        """The group's arguments, each as a matrix, or a row or a column that broadcasts to it."""
        operands = []
        for columns in zip(*(column.args[first:] for column in group), strict=True):
            if all(column.op == "constant" for column in columns):
                values = [column.data for column in columns]
                is_one = len({value.hex() for value in values}) == 1
                operands.append(self._numbers(values[:1] if is_one else values))
            else:
                operands.append(self.matrix(columns[:1] if len(set(columns)) == 1 else columns))
        return operands

    def _add_raw(self, group: list[Expr]) -> list[Place]:
        return [self._raw_places[column.data] for column in group]

    def _add_constant(self, group: list[Expr]) -> list[Place]:
        row = self._numbers([[column.data for column in group]])
        return self._spread(self.builder.expand(row, len(group)), group)

    def _add_map(self, group: list[Expr]) -> list[Place]:
        name = group[0].data
        if name == "where":
            conditions = [column.args[0] for column in group]
            if comparison := _comparison_of(conditions[0]):
                test = self.builder.map(comparison, self._operands(conditions))
            else:
                test = self.builder.map("less", [self._numbers([0]), self.matrix(conditions)])
            value = self.builder.map("select", [test, *self._operands(group, first=1)])
        elif name == "to_float32":
            value = self.builder.cast(self._operands(group)[0], "float32")
        else:
            value = self.builder.map(FORMULA_NAMES[name], self._operands(group))
        return self._spread(self.builder.cast(value, "float64"), group)

    def _add_require(self, group: list[Expr]) -> list[Place]:
        x = self.matrix([column.args[0] for column in group])
        return self._spread(self._node("RejectNan", x, reason=group[0].data), group)

    def _add_position(self, group: list[Expr]) -> list[Place]:
        places = []
        for position in (column.args[0].data for column in group):
            text = self._join([self._raw_places[position]])
            keys = self.builder.texts(self._positions[position][1])
            required = int(not self._uses[position].takes_unknown())
            places.append((self._node("Lookup", text, keys, required=required), 0))
        return places

    def _add_bins(self, group: list[Expr]) -> list[Place]:
        """A forest is the engine's search: this one has a tree and an output for each column."""
        x = self.matrix([column.args[0] for column in group])
        trees = []
        for place, column in enumerate(group):
            cuts = np.append(column.data, np.inf)
            trees.append(grid_tree([place], [cuts], np.arange(len(cuts) + 1)))
            trees[-1].output = place
        graph = trees_graph(trees, len(group), FLOAT64, np.zeros(len(group)))
        return self._spread(self.builder.part(graph, [x], None)["score"], group)

    def _add_table(self, group: list[Expr]) -> list[Place]:
        indexes = [column.args[0] for column in group]
        if len(set(indexes)) == 1:
            index = self.builder.cast(self.matrix(indexes[:1]), "int64")
            values = np.column_stack([column.data for column in group])
        else:
            starts = np.cumsum([0, *(len(column.data) for column in group[:-1])], dtype=np.int64)
            index = self.builder.cast(self.matrix(indexes), "int64")
            index = self.builder.map("add", [index, self.builder.numbers(starts)])
            values = np.concatenate([column.data for column in group])
        found = self._node("Gather", self._numbers(values), index, axis=0)
        return self._spread(self.builder.reshape(found, len(group)), group)

    def _add_element(self, group: list[Expr]) -> list[Place]:
        places = []
        for block, output, index in (column.data for column in group):
            if block not in self._blocks:
                self._blocks[block] = self._add_block(block)
                self.builder.name_new_nodes("trees" if block.kind == "part" else block.kind)
            places.append((self._blocks[block][output], index))
        return places

    def _add_block(self, block: Block) -> dict[str, int]:
        if block.graph is None:
            x = self.matrix(block.inputs[0])
            if block.weights is None:
                return {"": self._node("Softmax", x)}
            return {"": self._node("MatMul", x, self._numbers(block.weights))}
        inputs = []
        for columns, dtype in zip(block.inputs, _input_types(block), strict=True):
            if dtype == "string":
                inputs.append(self._concat([self._text(column) for column in columns]))
            else:
                used = [columns[place] for place in block.features or range(len(columns))]
                inputs.append(self.builder.cast(self.matrix(used), dtype))
        outputs = self.builder.part(block.graph, inputs, block.features)
        return {name: self.builder.cast(value, "float64") for name, value in outputs.items()}

    def _text(self, column: Expr) -> int:
        """One column of strings, from a raw one, a filled one or a table of whole numbers."""
        if column.op == "raw":
            return self._join([self._raw_places[column.data]])
        if column.op == "table":
            names = self.builder.texts([category_name(value) for value in column.data])
            place = table(column.args[0], np.arange(len(column.data)))
            index = self.builder.cast(self.matrix([place]), "int64")
            return self._node("Gather", names, index, axis=0)
        text, fill = self._text(column.args[0]), column.data
        marks = sorted({"", "(missing)", category_name("" if fill.mark is None else fill.mark)})
        found = self._node("Lookup", text, self.builder.texts(marks), required=0)
        is_mark = self.builder.map("less", [found, self.builder.numbers(np.array([len(marks)]))])
        value = self.builder.expand(self.builder.texts([category_name(fill.value)]), 1)
        both = self._concat([text, value])
        return self._node("Pick", both, self.builder.cast(is_mark, "int64"), axis=1)


_NODE_NAMES = {"position": "categories", "bins": "bins", "table": "tables", "require": "check"}


def _comparison_of(column: Expr) -> str | None:
    return COMPARISONS.get(column.data) if column.op == "map" else None


def _group_of(column: Expr, sharers: Counter[Expr]) -> Any:
    """Columns for which this is equal can be computed together."""
    if column.op == "table":
        (index,) = column.args
        return index if sharers[index] >= MANY_TABLES else ("table", index.op == "position")
    if column.op == "map" and column.data == "where":
        return "where", _comparison_of(column.args[0])
    return column.op, column.data if column.op in ("map", "require") else None


def _input_types(block: Block) -> list[str]:
    return [dtype for _, dtype, _ in block.graph.inputs()] if block.graph else ["float64"]


def _beneath_fills(column: Expr) -> Expr:
    while column.op == "fill":
        column = column.args[0]
    if column.op not in ("raw", "table"):
        raise ModelError("CatBoost takes a computed number as a category, which Tael cannot spell")
    return column
