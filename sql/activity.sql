{# How strongly an item belongs to a key, for retrieval: its recent interactions, with a success worth four. #}
{% macro activity(decay, as_of) -%}
    CAST(greatest((interactions_long + 3 * successes_long) * pow(2, ({{ decay.origin }} - epoch_us({{ as_of }})) / {{ decay.long }}), 1e-20) AS FLOAT)
{%- endmacro %}
