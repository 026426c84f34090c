-- Each request gets its place in time as a code. None is alike to another.
SELECT *, CAST(row_number() OVER () - 1 AS INTEGER) AS request, request AS alike
FROM (SELECT * EXCLUDE (row) FROM rows ORDER BY time, id)
