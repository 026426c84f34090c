-- What each interaction adds to the totals, and when. It adds to them several times, as its feedback arrives.
{% macro weight(half_life) %}pow(2, (epoch_us(known_at) - {{ decay.origin }}) / {{ half_life }}){% endmacro %}
{% set target = schema.targets[0] if schema.targets else none %}
WITH moments AS (
    SELECT *, unnest(list_distinct([time{% for slug in schema.feedback %}, {{ slug }}_counted_at, {{ slug }}_known_at{% endfor %}])) AS known_at
    FROM interactions
),

arrivals AS (
    SELECT
        request, item, known_at,
        CAST(known_at = time AS INTEGER) AS interactions,
{% if target %}
        CASE WHEN known_at = {{ target }}_known_at AND {{ target }}_value > 0 THEN 1 ELSE 0 END AS successes,
{% else %}
        CAST(known_at = time AS INTEGER) AS successes,
{% endif %}
{% for slug in schema.feedback %}
        CASE WHEN known_at = {{ slug }}_known_at THEN {{ slug }}_value ELSE 0 END AS {{ slug }}_sum,
        CASE WHEN known_at = {{ slug }}_counted_at THEN 1 ELSE 0 END AS {{ slug }}_count,
{% endfor %}
    FROM moments
    WHERE known_at < make_timestamp({{ cutoff }})
)

SELECT
    * EXCLUDE (known_at),
    known_at AS counts_from,
    CASE WHEN interactions > 0 THEN known_at END AS last_interaction,
    interactions * {{ weight(decay.short) }} AS interactions_short,
    interactions * {{ weight(decay.long) }} AS interactions_long,
    successes * {{ weight(decay.short) }} AS successes_short,
    successes * {{ weight(decay.long) }} AS successes_long,
FROM arrivals
