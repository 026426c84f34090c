-- Dates as people write them, in UTC. A time with no zone is UTC already.
{% set clocks = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"] %}
{% macro spelled(days) -%}
    try_strptime(plain, [{% for day in days %}{% for clock in clocks %}'{{ day }}{{ clock }}', {% endfor %}{% endfor %}])
{%- endmacro %}
SELECT CAST(
    CASE
        -- Cast with the others, a time with no zone would take the last one that was named, such as EST.
        WHEN regexp_matches(text, '^\d{4}[-/]\d.*:\d\d(\.\d+)? ?([-+]|[A-Za-z])')
            THEN coalesce(try_cast(text AS TIMESTAMPTZ), {{ spelled(["%Y %m %d"]) }})
        WHEN regexp_matches(text, '^\d{4}[-/]\d')
            THEN coalesce(try_cast(text AS TIMESTAMP), {{ spelled(["%Y %m %d"]) }})
        WHEN regexp_matches(text, '^\d{8}$')
            THEN try_strptime(text, '%Y%m%d')
        WHEN regexp_matches(text, '^\d{1,2}[-/.]\d{1,2}[-/.]\d{2}\b')
            THEN {{ spelled([order ~ " %y"]) }}
        WHEN regexp_matches(text, '^\d{1,2}[-/.]\d{1,2}[-/.]\d{4}\b')
            THEN {{ spelled([order ~ " %Y"]) }}
        WHEN regexp_matches(plain, '^(\d+\s+\w+|\w+\s+\d+)\s+\d')
            THEN {{ spelled(["%Y %m %d", "%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]) }}
    END AS TIMESTAMP
) AS time
FROM (
    SELECT text, regexp_replace(text, '^(\w+)[-/., ]+(\w+)[-/., ]+(\d+),?', '\1 \2 \3') AS plain
    FROM texts
)
