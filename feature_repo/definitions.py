"""What a release defines in Feast.

Views carry their release's name, so that a new release never touches what is being served. Services do not:
they follow the live release.

    r7_totals          offline  every key's running totals, by code; what training reads
    r7_postings        online   the same totals at the cutoff, packed by key; what serving reads
    r7_by_<context>    both     counts and means by the user's own ids and values; what Feast clients read
    r7_item_embedding  both     each item's vector
    r7_user_embedding  both     the user's part of the query's vector

For prices the owner takes the item's place, and the one view of vectors is `r7_owner_embedding`.
"""

from typing import Any

from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.types import Array, Bytes, Float32, Float64, Int32, String, UnixTimestamp

from recsys.features.measures import AGE, Measures
from recsys.schema import OVERALL, Context, Schema
from recsys.store.releases import Release
from recsys.store.sources import FOLDER_TAG, SUPERSEDED_TAG
from recsys.store.vectors import PEER_FEATURES
from recsys.store.workdir import State, Workdir

_INTEGER_KEYS = ("key_code", "item_code")


def entity(join_key: str) -> Entity:
    """Named after its key and never altered, since older views would then lose their values."""
    return Entity(name=join_key, value_type=ValueType.INT32 if join_key in _INTEGER_KEYS else ValueType.STRING)


def _view(name: str, path: str, keys: dict[str, str], features: list[Field], online: bool, about: str) -> FeatureView:
    """`keys` maps the file's columns to join keys. `path` is relative to the repository."""
    key_fields = [Field(name=key, dtype=Int32 if key in _INTEGER_KEYS else String) for key in keys.values()]
    folder, is_totals, _ = path.partition("/totals")
    source = FileSource(
        name=name,
        path=path,
        timestamp_field="event_timestamp",
        field_mapping={column: key for column, key in keys.items() if column != key},
        tags={SUPERSEDED_TAG: "superseded_at"} | ({FOLDER_TAG: folder} if is_totals else {}),
    )
    entities = [entity(key) for key in keys.values()]
    return FeatureView(
        name=name, source=source, entities=entities, schema=key_fields + features, online=online, description=about
    )


def totals_view(name: str, folder: str, measures: Measures) -> FeatureView:
    features = [Field(name=each, dtype=UnixTimestamp if each == AGE else Float64) for each in measures.names]
    keys = {key: key for key in _INTEGER_KEYS}
    return _view(f"{name}_totals", f"{folder}/totals", keys, features, False, "Running totals, for training")


def vector_key(schema: Schema, kind: str) -> str:
    return schema.item_key if kind != "user" else schema.user.slug if schema.user else "user_key"


def vector_view(name: str, folder: str, schema: Schema, kind: str, online: bool) -> FeatureView:
    """`kind` is "item", "user" or "owner"."""
    features, keys = [Field(name="embedding", dtype=Array(Float32))], {"id_text": vector_key(schema, kind)}
    features += [Field(name=each, dtype=Float64) for each in PEER_FEATURES if kind == "owner"]
    return _view(
        f"{name}_{kind}_embedding", f"{folder}/vectors/{kind}s", keys, features, online, f"Each {kind}'s vector"
    )


def named_view(release: Release, context: Context) -> FeatureView:
    keys = {"item_id_text": release.schema.item_key} | ({} if context == OVERALL else {"context_value": context.slug})
    return _view(
        f"{release.name}_{service_name(context)}",
        f"../releases/{release.name}/totals/{context.slug}",
        keys,
        [Field(name=name, dtype=Float64) for name in release.measures.named],
        release.manifest.config.store.named,
        "The whole history" if context == OVERALL else f"The history for one value of {context.name}",
    )


def service_name(context: Context) -> str:
    return "overall" if context == OVERALL else f"by_{context.slug}"


def views(release: Release) -> list[FeatureView]:
    folder = f"../releases/{release.name}"
    postings = [Field(name="postings", dtype=Bytes)]
    keys = {"context_key": "context_key"}
    return [
        totals_view(release.name, folder, release.measures),
        _view(f"{release.name}_postings", f"{folder}/postings", keys, postings, True, "Packed totals, for serving"),
        *(named_view(release, context) for context in release.schema.contexts if context.is_named),
        *(vector_view(release.name, folder, release.schema, *each) for each in release.vector_kinds.items()),
    ]


def with_entities(defined: list[FeatureView]) -> list[Any]:
    return [*map(entity, sorted({name for view in defined for name in view.entities})), *defined]


def repository(workdir: Workdir, state: State) -> list[Any]:
    defined = {view.name: view for name in state.retained for view in views(workdir.release(name))}
    if state.live is None:
        return with_entities(list(defined.values()))
    live = workdir.release(state.live)
    names = [service_name(context) for context in live.schema.contexts if context.is_named]
    names += [f"{kind}_embedding" for kind in live.vector_kinds]
    services = [FeatureService(name=name, features=[defined[f"{state.live}_{name}"]]) for name in names]
    return [*with_entities(list(defined.values())), *services]
