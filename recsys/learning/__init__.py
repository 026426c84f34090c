"""Models that learn from graded lists. Arrays in and out: nothing here needs Feast or DuckDB."""
