-- SQLite: from a row for each key to Feast's row for each key and feature.
WITH features (place, name) AS (
    VALUES {% for name in features %}({{ loop.index0 }}, {{ name | literal }}){{ ", " if not loop.last }}{% endfor %}

)
INSERT OR REPLACE INTO {{ table }} (entity_key, feature_name, value, event_ts)
SELECT
    entity_key,
    name,
    CASE place {% for name in features %}WHEN {{ loop.index0 }} THEN value_{{ loop.index0 }} {% endfor %}END,
    event_ts
FROM wide CROSS JOIN features
