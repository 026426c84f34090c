"""The SQL expressions that users write in the config: `where`, `sql` and `eligible`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import duckdb
import pyarrow as pa
import sqlglot
from propcache import cached_property
from sqlglot import exp

from recsys.arrays import whole
from recsys.database import connect
from recsys.errors import InputError


@dataclass(frozen=True)
class Input:
    """A column that an expression reads. `table` is empty unless the expression says `table.name`."""

    table: str
    name: str


@dataclass(frozen=True)
class Expression:
    text: str
    key: str  # its place in the config, for messages

    @cached_property
    def inputs(self) -> list[Input]:
        return list(dict.fromkeys(_input(column) for column in _parsed(self.text, self.key).find_all(exp.Column)))

    def require_tables(self, *sections: str) -> None:
        """A column may be qualified by one of these sections, in the singular or the plural."""
        for each in self.inputs:
            if each.table and each.table.removesuffix("s") + "s" not in sections:
                raise InputError(
                    f"{self.key} cannot read {each.table}.{each.name}: it sees only {' and '.join(sections)}."
                )

    def evaluate(self, columns: Mapping[Input, pa.Array], rows: int) -> pa.Array:
        """Text compares without regard to case, as context values do."""
        inputs = {f"input_{place}": columns[each] for place, each in enumerate(self.inputs)}
        caseless = [
            f"{name} COLLATE NOCASE AS {name}" if column.type == pa.string() else name
            for name, column in inputs.items()
        ]
        selected = _sql(self, tuple(each.type for each in inputs.values()))
        sql = f"SELECT {selected} FROM (SELECT {', '.join(['row', *caseless])} FROM inputs)"
        try:
            with connect(inputs=pa.table({"row": pa.nulls(rows, pa.int8()), **inputs})) as connection:
                result = whole(connection.execute(sql).to_arrow_table().column(0))
        except duckdb.Error as error:
            types = ", ".join(f'"{each.name}" is {columns[each].type}' for each in self.inputs)
            raise InputError(f"{self.key}: {str(error).splitlines()[0]}\nIn: {self.text} ({types})") from None
        if len(result) != rows:
            raise InputError(f"{self.key} must give one value for each row: {self.text}")
        return result

    def holds(self, columns: Mapping[Input, pa.Array], rows: int) -> pa.Array:
        """Where a condition is true. NULL is not."""
        result = self.evaluate(columns, rows)
        if result.type != pa.bool_():
            raise InputError(f"{self.key} must be true or false, but gives {result.type}: {self.text}")
        return result.fill_null(False)


@lru_cache(1_024)
def _parsed(text: str, key: str) -> exp.Expr:
    try:
        trees = sqlglot.parse(text, dialect="duckdb")
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise InputError(f"{key}: cannot read this as SQL: {text}") from None
    tree = trees[0]
    if len(trees) > 1 or not isinstance(tree, exp.Condition) or tree.find(exp.Query, exp.Window, exp.AggFunc):
        raise InputError(f"{key} must be one SQL expression over the columns of one row, not: {text}")
    return tree


@lru_cache(1_024)
def _sql(expression: Expression, of_inputs: tuple[pa.DataType, ...]) -> str:
    tree, types = (
        exp.paren(_parsed(expression.text, expression.key)),
        dict(zip(expression.inputs, of_inputs, strict=True)),
    )
    for column in list(tree.find_all(exp.Column)):
        if pa.types.is_list(types[_input(column)]):
            _lower_around(column, types)
        elif types[_input(column)] == pa.string():
            _compare_as_text(column, types)
    for column in list(tree.find_all(exp.Column)):
        column.replace(exp.column(f"input_{expression.inputs.index(_input(column))}"))
    return tree.sql(dialect="duckdb")


def _input(column: exp.Column) -> Input:
    return Input(column.table.lower(), column.name)


def _lower_around(members: exp.Column, types: Mapping[Input, pa.DataType]) -> None:
    """A set's members are lower-case and DuckDB's list functions ignore collations, so what meets them is lowered."""
    test: exp.Expr = members
    while test.parent and not isinstance(test.parent, exp.Connector | exp.If | exp.Case):
        test = test.parent
    for node in list(test.find_all(exp.Literal, exp.Column)):
        if isinstance(node, exp.Literal) and node.is_string:
            node.set("this", node.this.lower())
        elif isinstance(node, exp.Column) and types[_input(node)] == pa.string():
            node.replace(exp.Lower(this=node.copy()))


def _compare_as_text(text: exp.Column, types: Mapping[Input, pa.DataType]) -> None:
    """Codes may be all digits in one table and not in another. Left alone, DuckDB would read both as numbers."""
    if isinstance(text.parent, exp.EQ | exp.NEQ | exp.NullSafeEQ | exp.NullSafeNEQ):
        for other in list(text.parent.iter_expressions()):
            if isinstance(other, exp.Column) and pa.types.is_integer(types[_input(other)]):
                other.replace(exp.cast(other.copy(), "text"))
