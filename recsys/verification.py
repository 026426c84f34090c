"""Checks that the CASE query, the offline store and the online store tell the same story."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from feast.protos.feast.types.Value_pb2 import Value

from recsys.arrays import Floats, Ints, codes, floats, times
from recsys.database import connect, parquet
from recsys.errors import InputError
from recsys.feature_repo.definitions import named_view
from recsys.features.catalogue import read_item_ids
from recsys.features.definition import defined_totals
from recsys.features.gather import Cells
from recsys.features.keys import Batch, Keys, Pairs
from recsys.features.totals import ALL_ITEMS, TotalsReader
from recsys.pipeline import builder
from recsys.progress import stage
from recsys.project import Project
from recsys.schema import Context
from recsys.store.offline import OfflineTotals
from recsys.store.online import OnlineTotals, read_online
from recsys.store.releases import Release
from recsys.store.repository import readers, stored_vectors
from recsys.store.vectors import PEER_FEATURES, as_matrix
from recsys.store.workdir import Workdir
from recsys.tables.history import Past
from recsys.tables.new import show_time

MAX_EXAMPLES = 5
_PACKED_AT_ONCE, _KEYS_AT_ONCE = 100_000, 5_000


@dataclass
class Comparison:
    title: str
    values: int = 0
    differences: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, expected: Floats, found: Floats, describe: Callable[..., str]) -> None:
        """`describe` takes an index into the arrays. Stores hold 32-bit floats, which sets the tolerance."""
        wrong = np.argwhere(~np.isclose(found, expected, rtol=1e-5, atol=1e-6, equal_nan=True))
        self.values += expected.size
        self.differences += len(wrong)
        for index in map(tuple, wrong[: MAX_EXAMPLES - len(self.examples)].tolist()):
            self.examples.append(f"{describe(*index)}: expected {expected[index]:.7g}, found {found[index]:.7g}")


def verify(project: Project, sample: int) -> list[Comparison]:
    if sample < 1:
        raise InputError("The sample must be at least 1.")
    workdir = Workdir.of(project)
    release = workdir.live()
    offline, online = readers(workdir, release)
    ids, config = read_item_ids(release.folder), release.manifest.config.with_sources_of(project.config)
    with stage("Running the CASE query on the sources"):
        history = builder(config).history_of(release, config, project.folder)
        pairs = _sample_pairs(history, sample)
        then, cutoff = times(history.requests["time"])[pairs.request], np.full(len(pairs), history.cutoff)
        comparisons = [
            _against_definition("offline store, as of each request", release, history, ids, pairs, then, offline),
            _against_definition("online store, at the cutoff", release, history, ids, pairs, cutoff, online),
        ]
    with stage("Reading the whole online store"):
        return comparisons + _online_against_offline(release, offline, online)


def _sample_pairs(history: Past, sample: int) -> Pairs:
    """Real interactions, and the same requests with the items of others. With no owner, everyone's totals."""
    rows, most = history.interactions.select(["request", "item"]), -(-sample // 2)
    drawn = rows.take(np.random.default_rng(0).choice(len(rows), min(most, len(rows)), replace=False))
    request, item = drawn["request"].to_numpy(), drawn["item"].fill_null(ALL_ITEMS).to_numpy()
    pairs = Pairs(np.r_[request, request], np.r_[item, np.roll(item, 1)])
    return pairs[np.unique(pairs.codes, return_index=True)[1]]


def _against_definition(
    store: str, release: Release, history: Past, ids: pa.Array, pairs: Pairs, as_of: Ints, reader: TotalsReader
) -> Comparison:
    schema, vocabulary, measures = release.schema, release.manifest.vocabulary, release.measures
    expected = defined_totals(history, schema, vocabulary, measures, pairs, as_of)
    batch = Batch.of(schema, vocabulary, history.requests.take(pairs.request), as_of)
    item_ids = history.item_ids.take(pa.array(pairs.item, mask=pairs.item == ALL_ITEMS)).fill_null("")
    item = codes(item_ids, ids)  # the sources may have gained an item since the release
    stored = Pairs(np.arange(len(pairs)), np.select([pairs.item == ALL_ITEMS, item < 0], [ALL_ITEMS, len(ids)], item))
    found = Cells.read(reader, batch, stored, len(schema.contexts)).by_context()

    def describe(pair: int, context: int, measure: int) -> str:
        time = show_time(int(as_of[pair]), release.manifest.config)
        return f'item "{item_ids[pair]}", {schema.contexts[context].name}, {measures.names[measure]} as of {time}'

    comparison = Comparison(f"CASE query against the {store}")
    comparison.add(expected, np.where(np.isnan(expected), np.nan, found), describe)
    return comparison


def _online_against_offline(release: Release, offline: OfflineTotals, online: OnlineTotals) -> list[Comparison]:
    """Every value, since one that is stale could be anywhere."""
    packed, named = (
        Comparison("Offline store against the packed online view"),
        Comparison("Offline store against the named online views"),
    )
    for context in release.schema.contexts:
        for rows in _latest(release, context, "key_code", _PACKED_AT_ONCE):
            _compare_packed(packed, release, context, rows, offline.key_names, online)
        if context.is_named and release.manifest.config.store.named:
            _compare_named(named, release, context, online)
    return [each for each in (packed, named, _compare_vectors(release, online)) if each.values]


def _latest(release: Release, context: Context, order: str, at_once: int) -> Iterator[pa.Table]:
    """A context's totals at the cutoff. In the online store's own order, each of its pages is read once."""
    path = parquet(release.folder / "totals" / context.slug)
    with connect() as connection:
        latest = connection.execute(f"FROM {path} WHERE superseded_at IS NULL ORDER BY {order}")
        yield from map(pa.table, latest.to_arrow_reader(at_once))


def _compare_vectors(release: Release, online: OnlineTotals) -> Comparison:
    comparison, dimensions = (
        Comparison("Offline store against the online vectors"),
        release.manifest.config.embeddings.dimensions,
    )
    for kind in (kind for kind, is_online in release.vector_kinds.items() if is_online):
        stored = pq.ParquetFile(release.folder / "vectors" / f"{kind}s" / f"{release.manifest.cutoff}.parquet")
        view = stored_vectors(online.store, release, kind)
        for rows in stored.iter_batches(_KEYS_AT_ONCE):
            vectors = view.online(rows["id_text"])
            found = np.full((len(rows), dimensions), np.nan)
            found[np.asarray(vectors.is_valid())] = as_matrix(vectors, dimensions)
            comparison.add(
                as_matrix(rows["embedding"], dimensions), found, partial(_vector_label, kind, rows["id_text"])
            )
            if kind == "owner":
                expected = np.array([floats(rows[name]) for name in PEER_FEATURES]).T
                found = view.peers(rows["id_text"], np.full(len(rows), release.manifest.cutoff))
                comparison.add(expected, found, partial(_peer_label, rows["id_text"]))
    return comparison


def _peer_label(ids: pa.Array, row: int, feature: int) -> str:
    return f'owner "{ids[row]}", {PEER_FEATURES[feature]}'


def _vector_label(kind: str, ids: pa.Array, row: int, axis: int) -> str:
    return f'{kind} "{ids[row]}", embedding[{axis}]'


def _value_label(context: Context, rows: pa.Table, names: Sequence[str], row: int, column: int) -> str:
    item, value = rows["item_id_text"][row].as_py(), rows["context_value"][row].as_py()
    key = f", {context.name}={value}" if value else ""
    return (f'item "{item}"' if item else "all items") + f"{key}, {names[column]}"


def _compare_packed(
    comparison: Comparison,
    release: Release,
    context: Context,
    rows: pa.Table,
    key_names: pa.Array,
    online: OnlineTotals,
) -> None:
    cutoff, measures = release.manifest.cutoff, release.measures
    distinct, key = np.unique(rows["key_code"].to_numpy(), return_inverse=True)
    found = online.read(
        Keys(key_names.take(distinct), np.full(len(distinct), cutoff)), key, rows["item_code"].to_numpy()
    )
    comparison.add(measures.as_of(rows, cutoff), found, partial(_value_label, context, rows, measures.names))


def _compare_named(comparison: Comparison, release: Release, context: Context, online: OnlineTotals) -> None:
    view, features = online.store.get_feature_view(named_view(release, context).name), release.measures.named
    in_file = {release.schema.item_key: "item_id_text", context.slug: "context_value"}
    columns = {name: in_file[name] for name in sorted(key.name for key in view.entity_columns)}
    order = ", ".join(f"strlen({each}), {each}" for each in columns.values())
    for rows in _latest(release, context, order, _KEYS_AT_ONCE):
        stored = read_online(online.store, view, {name: rows[each].to_pylist() for name, each in columns.items()})
        found = np.array([[_number(values, name) for name in features] for values in stored])
        expected = np.stack([floats(rows[name]) for name in features], axis=1)
        comparison.add(expected, found, partial(_value_label, context, rows, features))


def _number(values: dict[str, Value] | None, name: str) -> float:
    return value.double_val if values and (value := values.get(name)) and value.HasField("double_val") else np.nan
