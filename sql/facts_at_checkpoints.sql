-- Each fact counts from the next checkpoint. A request's outcomes mostly share one, which leaves a third of the rows.
SELECT
    request,
    item,
    make_timestamp(CASE
{% for checkpoint in checkpoints %}
        WHEN epoch_us(exact.counts_from) < {{ checkpoint }} THEN {{ checkpoint - 1 }}
{% endfor %}
    END) AS counts_from,
    max(last_interaction) AS last_interaction,
{% for name in measures.sums %}
    CAST(sum({{ name }}) AS DOUBLE) AS {{ name }},
{% endfor %}
FROM exact
GROUP BY 1, 2, 3
