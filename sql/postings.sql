-- One context's totals at the cutoff, in the order in which they are packed for serving.
{% from "activity.sql" import activity %}
SELECT
    key_code,
    item_code,
    {{ activity(measures, "make_timestamp(" ~ cutoff ~ ")") }} AS activity,
    {{ measures.names | join(", ") }}
FROM {{ path | parquet }}
WHERE superseded_at IS NULL
ORDER BY key_code, item_code
