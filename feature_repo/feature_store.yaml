# Written by recsys, which replaces it with each release.
project: $project
provider: local
registry:
  path: ../live/registry.db  # `live` is a link, swapped to publish a release
  cache_ttl_seconds: 5
offline_store:
  type: recsys.store.asof.AsofOfflineStore
batch_engine:
  type: recsys.store.bulk.BulkEngine
online_store: $online_store
entity_key_serialization_version: 3
