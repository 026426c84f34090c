-- One context's totals for each key and item, after each moment at which they change.
-- Read as of a request's time, they give what `case_features.sql` defines.
COPY (
    WITH steps AS (
        SELECT
            key_code,
            coalesce(item, -1) AS item_code,  -- -1: the key's totals over all items
            known_at,
{% for name in measures.sums %}
            CAST(sum({{ name }}) AS DOUBLE) AS {{ name }},
{% endfor %}
        FROM facts
        JOIN request_keys USING (request)
        GROUP BY GROUPING SETS ((key_code, item, known_at), (key_code, known_at))
    ),

    totals AS (
        SELECT
            key_code,
            item_code,
            -- Feast's time bound is inclusive and ours is strict, so a row is stamped a microsecond late.
            known_at + INTERVAL 1 MICROSECOND AS event_timestamp,
            lead(known_at) OVER so_far + INTERVAL 1 MICROSECOND AS superseded_at,
{% for name in measures.sums %}
            sum({{ name }}) OVER so_far AS {{ name }},
{% endfor %}
            max(CASE WHEN interactions > 0 THEN known_at END) OVER so_far AS last_interaction,
            max(CASE WHEN successes > 0 THEN known_at END) OVER so_far AS last_success,
        FROM steps
        WINDOW so_far AS (PARTITION BY key_code, item_code ORDER BY known_at ROWS UNBOUNDED PRECEDING)
    )

    -- With the user's own spellings and the means, the same file is the source of the named Feast view.
    SELECT
        totals.*,
        context_value,
        coalesce(item_id_text, '') AS item_id_text,
{% for slug in measures.feedback %}
        {{ slug }}_sum / nullif({{ slug }}_count, 0) AS {{ slug }}_mean,
{% endfor %}
    FROM totals
    JOIN keys USING (key_code)
    LEFT JOIN items USING (item_code)
) TO {{ path | literal }} (FORMAT parquet)
