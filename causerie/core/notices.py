"""Things worth saying once, though the code that notices them runs for every split."""

import contextlib
import logging
from collections.abc import Iterator

log = logging.getLogger("causerie")

Notice = tuple[str, int]

_said: set[str] = set()
_recordings: list[list[Notice]] = []


def say_once(text: str, level: int = logging.INFO) -> None:
    for recording in _recordings:
        if (text, level) not in recording:
            recording.append((text, level))
    if text not in _said:
        _said.add(text)
        log.log(level, "%s", text)


def warn_once(text: str) -> None:
    say_once(text, logging.WARNING)


@contextlib.contextmanager
def recording_notices() -> Iterator[list[Notice]]:
    """Collect a block's notices, to repeat them when its result comes from a cache."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def forget_notices() -> None:
    _said.clear()
