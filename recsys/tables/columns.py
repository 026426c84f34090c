"""The columns of a request and of an item, typed alike for the history and for new files."""

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa

from recsys.config import Column, Config, RankConfig
from recsys.config.common import per_config
from recsys.errors import InputError
from recsys.schema import Attribute, Schema
from recsys.tables.expressions import Expression, Input
from recsys.tables.raw import fold
from recsys.tables.sheet import Sheet
from recsys.tables.values import ValueKind


@per_config
def eligibility(config: RankConfig) -> Expression | None:
    if config.eligible is None:
        return None
    rule = Expression(config.eligible, "eligible")
    for each in rule.inputs:
        if each.table not in ("request", "item"):
            raise InputError(f'eligible: say whose column "{each.name}" is: request.{each.name} or item.{each.name}.')
        if each.table == "item" and not config.items and not _is_item_id(each, config):
            raise InputError(f"eligible reads item.{each.name}, so the config needs an items section.")
    return rule


def _is_item_id(each: Input, config: RankConfig) -> bool:
    names = [config.interactions.item, *([config.items.id] if config.items else [])]
    return each.table == "item" and fold(each.name) in map(fold, names)


def rule_column(each: Input, config: RankConfig) -> str | None:
    """Where a typed table holds an input of `eligible`. None for the item's id, which is known without a profile."""
    rule = eligibility(config)
    return None if rule is None or _is_item_id(each, config) else f"rule_{rule.inputs.index(each)}"


def rule_inputs(config: RankConfig, table: str) -> dict[str, str]:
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


def request_sources(config: RankConfig, section: str) -> list[str]:
    asking = config.asking
    ids = filter(None, [config.request_id, asking.user])
    return [*ids, asking.time, *needed(asking.context, f"{section}.context"), *rule_inputs(config, "request").values()]


def context_columns(sheet: Sheet, config: Config, absent: Collection[str] = ()) -> dict[str, pa.Array]:
    """A column for each context. The `absent` ones are empty."""
    spec, columns = config.asking, {}
    for context in Schema.of(config).given:
        name = context.name
        if name in absent:
            columns[context.column] = sheet.parse(pa.nulls(len(sheet), pa.string()), name, spec.kinds[name])
        elif context.kind == "id":
            columns[context.column] = sheet.typed(
                name, "id", f"{sheet.section}.{'user' if config.task == 'rank' else 'id'}"
            )
        else:
            columns[context.column] = sheet.declared(name, spec.context[name], f"{sheet.section}.context")
    return columns


def request_columns(
    sheet: Sheet, config: RankConfig, ids: pa.Array, time: pa.Array, absent: Collection[str] = ()
) -> dict[str, pa.Array]:
    """The contexts, and a column for each input of `eligible`."""
    asking, columns = config.asking, context_columns(sheet, config, absent)
    known = {config.request_id: ids, asking.time: time} | {
        each.name: columns[each.column]
        for each in Schema.of(config).given
        if each.name not in absent and (each.kind == "id" or asking.context[each.name].sql)
    }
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
