"""The `recsys` command: a thin layer over the Python interface."""

import sys

from recsys.errors import InputError, RecsysError


def main() -> None:
    from recsys.cli.commands import app

    try:
        app(prog_name="recsys")
    except (RecsysError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
