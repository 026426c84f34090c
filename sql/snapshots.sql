{# When a fact starts to count. Totals that will be read only at the snapshots need no rows in between. #}
{% macro counts_from(time, snapshots, cutoff) -%}
{% if snapshots %}
    make_timestamp(CASE
  {% for snapshot in snapshots %}
        WHEN epoch_us({{ time }}) < {{ snapshot }} THEN {{ snapshot - 1 }}
  {% endfor %}
        ELSE {{ cutoff - 1 }}
    END)
{%- else %}
    {{ time }}
{%- endif %}
{%- endmacro %}
