"""A release's report, as one HTML page that needs nothing else."""
