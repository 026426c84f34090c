"""The Feast definitions for a release, and the files of the repository that serves them."""
