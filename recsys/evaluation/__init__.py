"""Metrics with their intervals, and the report that every run prints."""
