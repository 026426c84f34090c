"""Runs every benchmark that needs no data of yours. Each prints its ratio, and fails if its two sides disagree."""

import argparse
import subprocess
import sys
import tempfile

_SMALL = "--interactions 3000 --items 300"
QUICK = {
    "features": "--interactions 3000 --sample 500",
    "join": "--rows 1000",
    "neighbours": "--items 5000",
    "materialize": "--interactions 1000",
    "serving": f"{_SMALL} --requests 50 --folder FOLDER",
    "batch": f"{_SMALL} --requests 200 --folder FOLDER",
    "cluster": f"{_SMALL} --history 3000 --requests 200 --folder FOLDER",
    "outgrow": "--interactions 2000 --words 20",
    "prices": "--records 500",
    "scale": "--sizes 1000 --tasks price",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="so small that only the agreement means anything")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, options in QUICK.items():
            print(f"\n=== {name}", flush=True)
            given = [each.replace("FOLDER", folder) for each in options.split()] if arguments.quick else []
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *given], check=True)


if __name__ == "__main__":
    main()
