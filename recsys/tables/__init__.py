"""Sources in, typed tables out: the only place that knows the user's formats and column names."""
