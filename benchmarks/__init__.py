"""Benchmarks. Each times both sides in one run, checks that they agree, and prints the ratio."""
