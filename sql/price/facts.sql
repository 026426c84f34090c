-- What each record adds to the totals. The item is its owner, and is NULL where it has none.
SELECT
    request,
    item,
    time AS counts_from,
    time AS last_interaction,
    1 AS records,
    value AS value_sum,
    level AS level_sum,
    residual AS residual_sum,
    residual * residual AS residual_squares,
    pow(2, (epoch_us(time) - {{ decay.origin }}) / {{ decay.long }}) AS records_long,
    residual * records_long AS residual_long,
FROM interactions
WHERE time < make_timestamp({{ cutoff }})
