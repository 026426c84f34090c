"""A Feast view's Parquet source, as the SQL templates need it."""

from datetime import UTC, datetime, timedelta
from typing import Any

from feast import FeatureView, FileSource, RepoConfig

from recsys.arrays import Ints

SUPERSEDED_TAG = "superseded_at"
"""A source's tag that names the column saying when each row was replaced. It lets a read skip the older ones."""

FOLDER_TAG = "totals_of"
"""A source's tag that names the folder whose totals it holds, from the repository."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_datetime(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def to_microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(microseconds=1)


def bounds_of(moments: Ints) -> dict[str, int]:
    return {"earliest": moments.min(), "latest": moments.max()} if len(moments) else {"earliest": 0, "latest": 0}


def describe(config: RepoConfig, view: FeatureView, features: list[str]) -> dict[str, Any]:
    """Template values. `columns` maps the view's names to the file's, with the row's time as `source_time`."""
    source = view.batch_source
    in_file = {name: column for column, name in source.field_mapping.items()}
    keys = [column.name for column in view.entity_columns]
    stamp = in_file.get(source.timestamp_field, source.timestamp_field)
    return {
        "path": FileSource.get_uri_for_file_path(config.repo_path, source.path),
        "keys": keys,
        "features": features,
        "columns": {name: in_file.get(name, name) for name in keys + features} | {"source_time": stamp},
        "stamp": stamp,
        "superseded": source.tags.get(SUPERSEDED_TAG),
    }
