"""The columns of a request and of an item, typed alike for the history and for new files."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from recsys.config import Column, Config
from recsys.errors import InputError
from recsys.schema import Attribute, Schema
from recsys.tables.expressions import Expression, Input
from recsys.tables.files import fold
from recsys.tables.sheet import Sheet
from recsys.tables.values import ValueKind


def eligibility(config: Config) -> Expression | None:
    if config.eligible is None:
        return None
    rule = Expression(config.eligible, "eligible")
    for each in rule.inputs:
        if each.table not in ("request", "item"):
            raise InputError(f'eligible: say whose column "{each.name}" is: request.{each.name} or item.{each.name}.')
        if each.table == "item" and not config.items and not _is_item_id(each, config):
            raise InputError(f"eligible reads item.{each.name}, so the config needs an items section.")
    return rule


def _is_item_id(each: Input, config: Config) -> bool:
    names = [config.interactions.item, *([config.items.id] if config.items else [])]
    return each.table == "item" and fold(each.name) in map(fold, names)


def rule_column(each: Input, config: Config) -> str | None:
    """Where a typed table holds an input of `eligible`. None for the item's id, which is known without a profile."""
    rule = eligibility(config)
    return None if rule is None or _is_item_id(each, config) else f"rule_{rule.inputs.index(each)}"


def rule_inputs(config: Config, table: str) -> dict[str, str]:
    """The columns of `request` or `item` that `eligible` reads: the typed table's name for each, and the user's."""
    inputs = rule.inputs if (rule := eligibility(config)) else []
    return {column: each.name for each in inputs if each.table == table and (column := rule_column(each, config))}


def names_in(*expressions: str | None, key: str) -> list[str]:
    return [each.name for text in expressions if text for each in Expression(text, key).inputs]


def needed(columns: Mapping[str, Column], key: str) -> list[str]:
    """The source columns that these contexts or attributes come from."""
    return [
        source
        for name, column in columns.items()
        for source in (names_in(column.sql, key=f"{key}.{name}.sql") if column.sql else [name])
    ]


def declared_kinds(columns: Mapping[str, Column]) -> dict[str, ValueKind]:
    """A category is left to inference, since an expression may well compare one with a number."""
    return {name: column.kind for name, column in columns.items() if not column.sql and column.kind != "category"}


def request_sources(config: Config, section: str) -> list[str]:
    asking = config.asking
    ids = filter(None, [config.request_id, asking.user])
    return [*ids, asking.time, *needed(asking.context, f"{section}.context"), *rule_inputs(config, "request").values()]


def request_columns(
    sheet: Sheet, config: Config, ids: pa.Array, time: pa.Array, absent: Iterable[str] = ()
) -> dict[str, pa.Array]:
    """A column for each context and for each input of `eligible`. The `absent` contexts are empty."""
    asking, columns = config.asking, {}
    known = {config.request_id: ids, asking.time: time}
    for context in Schema.of(config).given:
        if context.name in absent:
            kind = asking.context[context.name].kind if context.name in asking.context else "id"
            columns[context.column] = sheet.parse(pa.nulls(len(sheet), pa.string()), context.name, kind)
        elif context.kind == "user":
            columns[context.column] = known[context.name] = sheet.typed(context.name, "id", f"{sheet.section}.user")
        else:
            column = asking.context[context.name]
            columns[context.column] = sheet.declared(context.name, column, f"{sheet.section}.context")
            if column.sql:
                known[context.name] = columns[context.column]
    return columns | rule_columns(sheet, rule_inputs(config, "request"), known)


def attribute_columns(
    sheet: Sheet, attributes: Iterable[Attribute], specs: Mapping[str, Column]
) -> dict[str, pa.Array]:
    key = f"{sheet.section}.attributes"
    return {each.column: sheet.declared(each.name, specs[each.name], key) for each in attributes}


def rule_columns(sheet: Sheet, inputs: Mapping[str, str], known: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """`known` holds the ids, the time and the derived columns, which `eligible` sees as the model does."""
    folded = {fold(name): column for name, column in known.items()}
    return {
        column: folded[fold(name)] if fold(name) in folded else sheet.operand(name, "eligible")
        for column, name in inputs.items()
    }
