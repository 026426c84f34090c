-- The features, by definition: for each record, its owner's past values in the same context.
--
--   pairs         request (the record to price), item (its owner, or -1 for every record), as_of
--   requests      request, and a column for each context. A number is its bin, and text is a list of terms.
--   interactions  request, item, time, value, level (its logarithm, unless log is false), residual (less the market's)
--
-- "Other owners" is everyone's totals less the owner's. A past record counts once for each member of a set that it
-- shares. An empty value matches nothing. A last value is the mean at the last moment that had one.
{% set half_life = decay.long if decay else "$long_half_life" %}
WITH history AS (
    SELECT
        pairs.request,
        pairs.item,
        past.time,
        past.value,
        past.level,
        past.residual,
        pow(2, (epoch_us(past.time) - epoch_us(as_of)) / {{ half_life }}) AS weight,
{% for context in schema.contexts %}
  {% if context.kind == "overall" %}
        1 AS overall_match,
  {% elif context.has_members %}
        nullif(len(list_intersect(past_record.{{ context.column }}, this_record.{{ context.column }})), 0) AS {{ context.slug }}_match,
  {% else %}
        CASE WHEN past_record.{{ context.column }} = this_record.{{ context.column }} THEN 1 END AS {{ context.slug }}_match,
  {% endif %}
{% endfor %}
    FROM pairs
    JOIN requests AS this_record ON this_record.request = pairs.request
    JOIN (
        SELECT * FROM interactions UNION ALL SELECT * REPLACE (-1 AS item) FROM interactions
    ) AS past ON past.item = pairs.item AND past.time < as_of
    JOIN requests AS past_record ON past_record.request = past.request
),

last_moments AS (
    SELECT
        request,
        item,
{% for context in schema.contexts %}
        max(CASE WHEN {{ context.slug }}_match > 0 THEN time END) AS {{ context.slug }}_last,
{% endfor %}
    FROM history
    GROUP BY request, item
)

SELECT
    request,
    item,
{% for context in schema.contexts %}
  {% set match = context.slug ~ "_match" %}

    sum({{ match }}) AS "{{ context.slug }}.records",
  {% for name in ["value", "level", "residual"] %}
    sum({{ match }} * {{ name }}) AS "{{ context.slug }}.{{ name }}_sum",
    {% if not context.has_members %}
    avg(CASE WHEN time = {{ context.slug }}_last THEN {{ match }} * {{ name }} END) AS "{{ context.slug }}.last_{{ name }}",
    {% endif %}
  {% endfor %}
    sum({{ match }} * residual * residual) AS "{{ context.slug }}.residual_squares",
    sum({{ match }} * weight) AS "{{ context.slug }}.records_long",
    sum({{ match }} * weight * residual) AS "{{ context.slug }}.residual_long",
    max({{ context.slug }}_last) AS "{{ context.slug }}.last_interaction",
{% endfor %}
FROM history
JOIN last_moments USING (request, item)
GROUP BY request, item
