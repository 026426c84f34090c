"""Two-tower embeddings. Arrays in and out: nothing here needs Feast or DuckDB."""
