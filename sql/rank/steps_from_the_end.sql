-- How many of its user's positions come after each event.
SELECT CASE WHEN "user" IS NULL THEN 0 ELSE dense_rank() OVER (PARTITION BY "user" ORDER BY position DESC) - 1 END AS steps
FROM events
ORDER BY row
