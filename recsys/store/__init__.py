"""The Feast plug-ins, reads from the offline and online stores, and releases."""
