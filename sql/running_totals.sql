-- The totals for each key and item, after each moment at which they change.
-- Read as of a request's time, they give what `case_features.sql` defines.
--
--   facts         request, item, counts_from, and what it adds to each measure
--   request_keys  request, key_code. Key 0 is the overall context's.
--   wanted, base  only between checkpoints: the keys and items to work out, and their totals before the first fact
WITH keyed AS NOT MATERIALIZED (
    SELECT * FROM facts JOIN request_keys USING (request)
),

changes AS (
    SELECT
        key_code, item AS item_code, counts_from, max(last_interaction) AS last_interaction,
{% for name in measures.sums %}
        CAST(sum({{ name }}) AS DOUBLE) AS {{ name }},
{% endfor %}
    FROM keyed
{% if by_item %}
    SEMI JOIN wanted ON wanted.key_code = keyed.key_code AND wanted.item_code = keyed.item
{% endif %}
    WHERE item IS NOT NULL
    GROUP BY key_code, item, counts_from{{ ", keyed.last_interaction" if measures.latest }}

    UNION ALL

    -- Item -1 stands for all items. Only the overall context needs every sum of it.
    SELECT
        key_code, -1, counts_from, max(last_interaction),
{% for name in measures.sums %}
        CASE WHEN {{ "true" if name in measures.pooled else "key_code = 0" }} THEN CAST(sum({{ name }}) AS DOUBLE) END,
{% endfor %}
    FROM keyed
    WHERE key_code = 0 OR {{ measures.strength }} > 0
    GROUP BY key_code, counts_from{{ ", keyed.last_interaction" if measures.latest }}
),

steps AS (
{% if measures.latest %}
    -- Facts of several times may count from one moment. A last value is the mean of those of the last time alone.
    SELECT
        key_code, item_code, counts_from, max(last_interaction) AS last_interaction,
  {% for name in measures.sums %}
        sum({{ name }}) AS {{ name }},
  {% endfor %}
  {% for name, sum in measures.latest.items() %}
        arg_max(changes.{{ sum }} / changes.{{ measures.sums[0] }}, changes.last_interaction) AS {{ name }},
  {% endfor %}
    FROM changes
    GROUP BY key_code, item_code, counts_from
{% else %}
    FROM changes
{% endif %}
{% if has_base %}

    UNION ALL BY NAME SELECT * FROM base
{% endif %}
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
{% for name in measures.latest %}
        {{ name }},
{% endfor %}
        max(last_interaction) OVER so_far AS last_interaction,
    FROM steps
    WINDOW so_far AS (PARTITION BY key_code, item_code ORDER BY counts_from ROWS UNBOUNDED PRECEDING)
)

-- With the user's own spellings and the means, the same rows serve the named Feast view.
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
