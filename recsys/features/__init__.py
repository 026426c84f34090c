"""Contexts to keys, keys to running totals, and totals to the model's matrix."""
