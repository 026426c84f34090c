"""A/B tests: who gets which release, the log of what they were shown, and what came of it."""
