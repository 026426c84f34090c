-- The first row whose `key` an earlier one has too, with that earlier row, and the number of such rows.
SELECT key, row, first_row, count(*) OVER () AS repeats
FROM (SELECT {{ key }} AS key, row FROM rows)
JOIN (SELECT {{ key }} AS key, min(row) AS first_row FROM rows GROUP BY 1 HAVING count(*) > 1) USING (key)
WHERE row > first_row
ORDER BY row
LIMIT 1
