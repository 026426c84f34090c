-- The rows under a text file's header. Everything is read as text: types come from the config, never from a sample.
-- Spreadsheets save an empty row as a run of separators.
SELECT
    {% for place in chosen %}column_{{ place }}, {% endfor %}

    regexp_matches(concat(*COLUMNS(*)), '\S') AS is_filled,
{% if layout.delimiter == "\t" %}
    -- Many programs write tab-separated text with no quoting, where a stray quote would swallow the rows that follow.
    regexp_matches(concat_ws(chr(1), *COLUMNS(*)), '\n[^\x01\n]*\t|\t[^\x01\n]*\n') AS is_torn
{% else %}
    false AS is_torn
{% endif %}
FROM read_csv(
    {{ path | literal }},
    auto_detect = false,
    header = false,
    delim = {{ layout.delimiter | literal }},
    quote = '"',
    escape = '"',
    max_line_size = {{ row_bytes }},
    buffer_size = {{ 2 * row_bytes }},
    columns = { {% for place in range(layout.header | length) %}'column_{{ place }}': 'VARCHAR', {% endfor %} }
)
