"""Rankers, regressors and survival models. Arrays in and out: nothing here needs Feast or DuckDB."""
