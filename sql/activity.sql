{# How strongly an item belongs to a key, as of a time. #}
{% macro activity(measures, as_of) -%}
    CAST(greatest(({{ measures.strength }}) * pow(2, ({{ measures.decay.origin }} - epoch_us({{ as_of }})) / {{ measures.decay.long }}), 1e-20) AS FLOAT)
{%- endmacro %}
