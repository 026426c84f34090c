"""The towers in the product: from the history to their arrays, their fits over time, and their vectors in the store."""
