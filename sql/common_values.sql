-- The values of one context that have the most history.
SELECT context_value
FROM {{ path | parquet }}
WHERE item_code = -1 AND superseded_at IS NULL
ORDER BY {{ measures.sums[0] }} DESC, context_value
LIMIT {{ most }}
