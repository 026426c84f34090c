"""The HTTP service: a thin layer over `recsys.load`, which follows the workdir as releases come and go."""
