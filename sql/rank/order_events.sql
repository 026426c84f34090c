-- An event log's rows in an order that depends on their content alone.
-- Events of one user in one context are alike: they ask the same question. Anonymous events are never alike.
WITH numbered AS (
    SELECT *, row_number() OVER (ORDER BY time, {{ (described + ["item"] + rest) | join(", ") }}) AS number
    FROM events
)
SELECT
    row,
    CAST(
        CASE
            WHEN {{ user.column }} IS NULL THEN number
            ELSE min(number) OVER (PARTITION BY {{ described | join(", ") }})
        END - 1 AS INTEGER
    ) AS alike
FROM numbered
ORDER BY number
