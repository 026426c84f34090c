-- Each thing that was shown an answer, with its outcomes.
--
--   exposures  unit, user, request, is_treated, time
--   outcomes   user, request, time, value
--
-- A request that is named has its own outcomes, from the start of the exposure's day, since many are dated by the day
-- alone. Otherwise they are all of its user's from the first exposure on,
-- and that user's named requests are among them.
WITH by_user AS (
    SELECT unit, "user", is_treated, min(time) AS time
    FROM exposures
    WHERE "user" IS NOT NULL
    GROUP BY ALL
    HAVING bool_or(request IS NULL)
)

SELECT unit, is_treated, count(value) AS outcomes, coalesce(sum(value), 0) AS total, true AS is_user
FROM by_user
LEFT JOIN outcomes ON outcomes."user" = by_user."user" AND outcomes.time >= by_user.time
GROUP BY ALL

UNION ALL

SELECT unit, is_treated, count(value), coalesce(sum(value), 0), false
FROM (SELECT * FROM exposures ANTI JOIN by_user USING (unit)) AS named
LEFT JOIN outcomes ON outcomes.request = named.request
    AND outcomes.time >= named.time{{ " - named.time % " ~ day if day }}
GROUP BY unit, is_treated, named.request
