-- For each entity row, a view's latest row at or before that row's time.
WITH source AS (
    SELECT {% for name, column in columns.items() %}{{ column | identifier }} AS {{ name | identifier }}, {% endfor %}

    FROM {{ "worked_out" if is_worked_out else path | parquet }}
    WHERE {{ stamp | identifier }} <= make_timestamp({{ latest }})
{% if superseded %}
      AND coalesce({{ superseded | identifier }} > make_timestamp({{ earliest }}), true)
{% endif %}
),

-- An ASOF join sorts both sides, so rows that nobody asks for are dropped first.
asked AS (
    SELECT * FROM source SEMI JOIN entities USING ({{ keys | map("identifier") | join(", ") }})
)

SELECT
    entities.entity_row,
{% for name in features %}
    asked.{{ name | identifier }},
{% endfor %}
FROM entities
ASOF JOIN asked
    ON {% for key in keys %}entities.{{ key | identifier }} = asked.{{ key | identifier }} AND {% endfor %}entities.entity_time >= asked.source_time
{% if ttl %}
WHERE asked.source_time >= entities.entity_time - to_microseconds({{ ttl }})
{% endif %}
