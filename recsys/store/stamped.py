"""The workdir's small JSON files, each stamped with the format that it was written in."""

import json
import os
from pathlib import Path
from typing import Any

from recsys.errors import RecsysError

FORMAT = 1


def read_stamped(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RecsysError(f"Cannot read {path}: {error}") from None
    if stored["format"] > FORMAT:
        raise RecsysError(
            f"{path} has format {stored['format']}, from a newer recsys. Upgrade context-recsys to read it."
        )
    return stored


def replace_text(path: Path, text: str) -> None:
    """Readers see the old text or the new, never part of one."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
