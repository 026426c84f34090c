-- One row for each request and item, saying when each feedback became known.
--
--   *_known_at    when the value became known; never before the interaction or its request
--   *_counted_at  when the row joined the feedback's count. It is earlier only for a true value that came after
--                 the row had been taken for false: what was believed in between must not change afterwards.
WITH dated AS (
    SELECT
        request, item, time,
{% for name in attributes %}
        {{ name }},
{% endfor %}
{% for each in feedback %}
        {{ each.slug }}_value,
        CASE WHEN {{ each.slug }}_value IS NOT NULL AND {{ each.slug }}_stamp IS NOT NULL
             THEN greatest({{ each.slug }}_stamp + to_microseconds({{ each.delay }}), time)
        END AS {{ each.slug }}_at,
{% endfor %}
    FROM rows
),

-- Repeated rows merge into what was known first, except that a later true overturns a false.
merged AS (
    SELECT
        request, item, min(time) AS time,
{% for name in attributes %}
        arg_min({{ name }}, (time, {{ name }})) AS {{ name }},
{% endfor %}
{% for each in feedback %}
        min({{ each.slug }}_at) AS {{ each.slug }}_first_at,
  {% if each.zero_is_false %}
        min({{ each.slug }}_at) FILTER ({{ each.slug }}_value <> 0) AS {{ each.slug }}_true_at,
        bool_or({{ each.slug }}_at IS NULL AND {{ each.slug }}_value = 0) AS {{ each.slug }}_undated_false,
  {% endif %}
        arg_min({{ each.slug }}_value, ({{ each.slug }}_at, -{{ each.slug }}_value))
            FILTER ({{ each.slug }}_at IS NOT NULL{% if each.zero_is_false %} AND {{ each.slug }}_value <> 0{% endif %}) AS {{ each.slug }}_value,
{% endfor %}
    FROM dated
    GROUP BY request, item
),

-- A false value with no time is known from its request's first success, or else once it has had time to settle.
settled AS (
    SELECT
        *,
{% for each in feedback if each.settles %}
        least(
  {% if each.settles_after is not none %}
            time + to_microseconds({{ each.settles_after }}),
  {% endif %}
            min({{ each.slug }}_true_at) OVER (PARTITION BY request)
        ) AS {{ each.slug }}_settled_at,
{% endfor %}
    FROM merged
),

counted AS (
    SELECT
        *,
{% for each in feedback %}
  {% if each.settles %}
        CASE WHEN {{ each.slug }}_settled_at IS NOT NULL AND ({{ each.slug }}_undated_false OR {{ each.slug }}_true_at IS NOT NULL)
             THEN least({{ each.slug }}_first_at, greatest({{ each.slug }}_settled_at, time))
             ELSE {{ each.slug }}_first_at
        END AS {{ each.slug }}_counted_at,
  {% else %}
        {{ each.slug }}_first_at AS {{ each.slug }}_counted_at,
  {% endif %}
{% endfor %}
    FROM settled
)

SELECT
    request, item, time,
{% for name in attributes %}
    {{ name }},
{% endfor %}
{% for each in feedback %}
  {% if each.zero_is_false %}
    CASE WHEN {{ each.slug }}_counted_at IS NOT NULL THEN coalesce({{ each.slug }}_value, 0) END AS {{ each.slug }}_value,
    coalesce({{ each.slug }}_true_at, {{ each.slug }}_counted_at) AS {{ each.slug }}_known_at,
  {% else %}
    {{ each.slug }}_value,
    {{ each.slug }}_counted_at AS {{ each.slug }}_known_at,
  {% endif %}
    {{ each.slug }}_counted_at,
{% endfor %}
FROM counted
ORDER BY request, item
