-- The features, by definition: for each request and item, the item's past in the same context.
--
--   pairs         request, item, as_of
--   requests      request, and a column for each context. A number is its bin, and text is a list of terms.
--   interactions  request, item, time, and each feedback's value with the times from which it counts and is known
--
-- A past request counts once for each member of a set that it shares. An empty value matches nothing.
-- A mean is its sum over its count. The running totals give the same figures without joining each pair to its past.
{% set target = schema.targets[0] if schema.targets else none %}
{% macro faded(time, half_life) %}pow(2, (epoch_us({{ time }}) - epoch_us(as_of)) / {{ half_life }}){% endmacro %}
WITH history AS (
    SELECT
        pairs.request,
        pairs.item,
        as_of,
        past.time,
{% if target %}
        CASE WHEN {{ target }}_known_at < as_of AND {{ target }}_value > 0 THEN {{ target }}_known_at END AS success_at,
{% else %}
        past.time AS success_at,
{% endif %}
{% for slug in schema.feedback %}
        CASE WHEN {{ slug }}_known_at < as_of THEN {{ slug }}_value WHEN {{ slug }}_counted_at < as_of THEN 0 END AS {{ slug }}_value,
{% endfor %}
{% for context in schema.contexts %}
  {% if context.kind == "overall" %}
        1 AS overall_match,
  {% elif context.has_members %}
        nullif(len(list_intersect(past_request.{{ context.column }}, this_request.{{ context.column }})), 0) AS {{ context.slug }}_match,
  {% else %}
        CASE WHEN past_request.{{ context.column }} = this_request.{{ context.column }} THEN 1 END AS {{ context.slug }}_match,
  {% endif %}
{% endfor %}
    FROM pairs
    JOIN requests AS this_request ON this_request.request = pairs.request
    JOIN interactions AS past ON past.item = pairs.item AND past.time < as_of
    JOIN requests AS past_request ON past_request.request = past.request
)

SELECT
    request,
    item,
{% for context in schema.contexts %}
  {% set match = context.slug ~ "_match" %}

    sum({{ match }}) AS "{{ context.slug }}.interactions",
    sum(CASE WHEN success_at IS NOT NULL THEN {{ match }} END) AS "{{ context.slug }}.successes",
  {% for slug in schema.feedback %}
    sum({{ match }} * {{ slug }}_value) AS "{{ context.slug }}.{{ slug }}_sum",
    sum(CASE WHEN {{ slug }}_value IS NOT NULL THEN {{ match }} END) AS "{{ context.slug }}.{{ slug }}_count",
  {% endfor %}
  {% for name, half_life in [("short", decay.short if decay else "$short_half_life"), ("long", decay.long if decay else "$long_half_life")] %}
    sum({{ match }} * {{ faded("time", half_life) }}) AS "{{ context.slug }}.interactions_{{ name }}",
    sum({{ match }} * {{ faded("success_at", half_life) }}) AS "{{ context.slug }}.successes_{{ name }}",
  {% endfor %}
    max(CASE WHEN {{ match }} > 0 THEN time END) AS "{{ context.slug }}.last_interaction",
{% endfor %}
FROM history
GROUP BY request, item
