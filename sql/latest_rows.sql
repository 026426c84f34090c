-- A view's rows as they stood at the end of an interval, for the keys that changed within it.
SELECT
{% for name, column in columns.items() %}
    {{ column | identifier }} AS {{ name | identifier }},
{% endfor %}
FROM {{ path | parquet }}
WHERE {{ stamp | identifier }} BETWEEN make_timestamp({{ start }}) AND make_timestamp({{ end }})
  AND coalesce({{ superseded | identifier }} > make_timestamp({{ end }}), true)
-- The order of Feast's serialized keys, so that the online store's index is only ever appended to.
ORDER BY {% for key in keys | sort %}strlen({{ columns[key] | identifier }}), {{ columns[key] | identifier }}{{ ", " if not loop.last }}{% endfor %}
