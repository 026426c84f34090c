"""The errors that a user is meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class RecsysError(Exception):
    """A failure that needs no traceback."""


class StoreError(RecsysError):
    """The online store cannot be reached, or has lost what a release put there."""


class InputError(RecsysError, ValueError):
    """A mistake in the config, a table or an argument. The message says where it is and how to fix it."""


def suggest(wrong: str, known: Iterable[str], noun: str) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_lower = {name.lower(): name for name in known}
    if nearest := get_close_matches(wrong.lower(), by_lower, n=1):
        return f'Did you mean "{by_lower[nearest[0]]}"?'
    names = list(by_lower.values())
    return f"The {noun} are: {', '.join(names[:30]) or '(none)'}{', ...' if len(names) > 30 else ''}."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rounded(value: float) -> str:
    """To four digits, with no exponent."""
    return f"{float(f'{value:.4g}'):,.12g}"
