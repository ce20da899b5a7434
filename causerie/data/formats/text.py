"""Bytes to numbered lines, in the one place where files are decoded."""

from collections.abc import Iterator
from pathlib import Path

from causerie.core.errors import DataError


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Lines without their endings, numbered from 1."""
    number = 0
    try:
        with open(path, encoding="utf-8-sig") as file:
            for number, line in enumerate(file, start=1):
                yield number, line.removesuffix("\n")
    except UnicodeDecodeError:
        raise DataError(path, None, f"the text after line {number} is not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise DataError(path, None, f"{error.strerror}. Check the path.") from None
