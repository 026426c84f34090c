-- An event log's rows in an order that depends on their content alone.
-- Events of one user in one context are alike: they ask the same question. Anonymous events are never alike.
WITH timed AS (
{% if by_position %}
    -- Every user's last event is at time 0, the one before at -1, and so on. A time split is then leave-one-out.
    SELECT * EXCLUDE (step) REPLACE ({% for name in ["time"] + stamps %}step AS {{ name }}{{ ", " if not loop.last }}{% endfor %})
    FROM (
        SELECT *, make_timestamp({{ step }} * CASE
            WHEN {{ user.column }} IS NULL THEN 0
            ELSE 1 - dense_rank() OVER (PARTITION BY {{ user.column }} ORDER BY time DESC)
        END) AS step
        FROM rows
    )
{% else %}
    FROM rows
{% endif %}
),

numbered AS (
    SELECT *, CAST(row_number() OVER (ORDER BY time, {{ (described + rest) | join(", ") }}) - 1 AS INTEGER) AS request
    FROM timed
)

SELECT
    *,
    CASE WHEN {{ user.column }} IS NULL THEN request ELSE min(request) OVER (PARTITION BY {{ described | join(", ") }}) END AS alike
FROM numbered
ORDER BY request
