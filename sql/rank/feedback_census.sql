-- What kind of values a feedback has, and how many of them have no time.
SELECT
    count(*) AS given,
    count(*) FILTER (value = 1) AS ones,
    count(*) FILTER (value NOT IN (0, 1) AND epoch_us(stamp) < {{ limit }}) AS other_numbers,
    count(*) FILTER (stamp IS NULL) AS undated,
    count(*) FILTER (stamp IS NULL AND value = 0) AS undated_zeros
FROM (SELECT {{ slug }}_value AS value, {{ slug }}_stamp AS stamp FROM rows)
WHERE value IS NOT NULL
