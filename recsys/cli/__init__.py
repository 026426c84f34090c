"""The `recsys` command: a thin layer over the Python interface."""

import atexit
import gc
import sys

from recsys.errors import InputError, RecsysError


def main() -> None:
    from recsys.cli.commands import app

    # Feast, PyTorch and XGBoost make millions of objects that last, which the collector would walk again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="recsys")
    except (RecsysError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
