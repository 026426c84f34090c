-- For each key asked about, its most active items as of the time asked about.
{% from "activity.sql" import activity %}
WITH postings AS (
    SELECT asked.key, item_code AS item, {{ activity(measures, "as_of") }} AS activity
    FROM {{ "worked_out" if is_worked_out else path | parquet }}
    JOIN asked USING (key_code)
    WHERE event_timestamp <= as_of AND coalesce(superseded_at > as_of, true)
      AND event_timestamp <= make_timestamp({{ latest }}) AND coalesce(superseded_at > make_timestamp({{ earliest }}), true)
)

SELECT * FROM postings
{% if most is not none %}
QUALIFY row_number() OVER (PARTITION BY key ORDER BY activity DESC, item) <= {{ most + 1 }}
{% endif %}
ORDER BY key, item >= 0, activity DESC, item
