-- One context's totals for each key and item, after each moment at which they change.
-- Read as of a request's time, they give what `case_features.sql` defines.
COPY (
    WITH keyed AS NOT MATERIALIZED (
        SELECT * FROM facts JOIN request_keys USING (request)
    ),

    steps AS (
        SELECT
            key_code, item AS item_code, counts_from, max(last_interaction) AS last_interaction,
{% for name in measures.sums %}
            CAST(sum({{ name }}) AS DOUBLE) AS {{ name }},
{% endfor %}
        FROM keyed
        GROUP BY ALL

        UNION ALL

        -- Item -1 stands for all items. Shares need its activity; only the overall context needs its feedback.
        SELECT
            key_code, -1, counts_from, max(last_interaction),
{% for name in measures.sums %}
            {{ "sum(%s)" % name if is_overall or name in measures.activity else "NULL" }},
{% endfor %}
        FROM keyed
{% if not is_overall %}
        WHERE interactions > 0 OR successes > 0
{% endif %}
        GROUP BY key_code, counts_from
    ),

    totals AS (
        SELECT
            key_code,
            item_code,
            -- Feast's time bound is inclusive and ours is strict, so a row is stamped a microsecond late.
            counts_from + INTERVAL 1 MICROSECOND AS event_timestamp,
            lead(counts_from) OVER so_far + INTERVAL 1 MICROSECOND AS superseded_at,
{% for name in measures.sums %}
            sum({{ name }}) OVER so_far AS {{ name }},
{% endfor %}
            max(last_interaction) OVER so_far AS last_interaction,
        FROM steps
        WINDOW so_far AS (PARTITION BY key_code, item_code ORDER BY counts_from ROWS UNBOUNDED PRECEDING)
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
) TO {{ path | literal }} (FORMAT parquet, WRITE_BLOOM_FILTER false)
