-- The rows under a text file's header. Everything is read as text: types come from the config, never from a sample.
SELECT {% for place in chosen %}column_{{ place }}, {% endfor %}

FROM read_csv(
    {{ path | literal }},
    auto_detect = false,
    header = false,
    delim = {{ delimiter | literal }},
    quote = '"',
    escape = '"',
    max_line_size = {{ row_bytes }},
    buffer_size = {{ 2 * row_bytes }},
    columns = { {% for place in range(width) %}'column_{{ place }}': 'VARCHAR', {% endfor %} }
)
