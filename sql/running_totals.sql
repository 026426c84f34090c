-- One context's totals for each key and item, after each moment at which they change.
-- Read as of a request's time, they give what `case_features.sql` defines.
COPY (
    WITH keyed AS NOT MATERIALIZED (
        SELECT * FROM facts JOIN request_keys USING (request)
    ),

    -- Item -1 stands for all items. Only the overall context needs every sum of it.
    steps AS (
{% for item in ["item", "-1"] %}
        SELECT
            key_code, {{ item }} AS item_code, counts_from, max(last_interaction) AS last_interaction,
  {% for name in measures.sums %}
            CAST({{ "sum(%s)" % name if item == "item" or is_overall or name in measures.pooled else "NULL" }} AS DOUBLE) AS {{ name }},
  {% endfor %}
        FROM keyed
  {% if item == "item" %}
        WHERE item IS NOT NULL
        GROUP BY key_code, item, counts_from

        UNION ALL

  {% else %}
    {% if not is_overall %}
        WHERE {{ measures.strength }} > 0
    {% endif %}
        GROUP BY key_code, counts_from
  {% endif %}
{% endfor %}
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
{% for name, sum in measures.latest.items() %}
            steps.{{ sum }} / steps.{{ measures.sums[0] }} AS {{ name }},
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
{% for name, (sum, count) in measures.means.items() %}
        {{ sum }} / nullif({{ count }}, 0) AS {{ name }},
{% endfor %}
    FROM totals
    JOIN keys USING (key_code)
    LEFT JOIN items USING (item_code)
) TO {{ path | literal }} (FORMAT parquet, WRITE_BLOOM_FILTER false)
