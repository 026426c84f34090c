-- When each unit was first shown an answer for each of its requests.
SELECT unit, "user", request, is_treated, min(time) AS time
FROM read_ndjson(
    [{{ paths | map("literal") | join(", ") }}],
    columns = {unit: 'VARCHAR', "user": 'VARCHAR', request: 'VARCHAR', is_treated: 'BOOLEAN', time: 'BIGINT'},
    hive_partitioning = false,
    ignore_errors = true
)
WHERE unit IS NOT NULL
GROUP BY ALL
ORDER BY ALL
