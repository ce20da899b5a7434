"""Mistakes that the user can mend. The command line prints these without a traceback."""

import difflib
import os
from collections.abc import Iterable


class UserError(Exception):
    """Names what is wrong and how to fix it."""

    is_repeat = False
    """Whether another rank is reporting the same mistake."""


class DataError(UserError):
    """A fault in a data file, at a line where one is known."""

    def __init__(self, path: str | os.PathLike[str], line: int | None, problem: str) -> None:
        place = f"{path}, line {line}" if line else str(path)
        super().__init__(f"{place}: {problem}")


class MissingSplit(UserError):
    """The task has no data for the split that was asked for."""


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    matches = difflib.get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no known name is close."""
    match = nearest(name, known)
    return f" Did you mean {match}?" if match else ""


def excerpt(value: object, width: int = 60) -> str:
    """A value quoted short enough for an error message."""
    text = repr(value)
    return text if len(text) <= width else f"{text[:width]}..."
