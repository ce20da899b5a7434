"""Short digests that tell whether two things are the same, across processes and machines."""

import hashlib
import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

_LARGE_BYTES = 2**24


def fingerprint(*values: Any) -> str:
    """A digest of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def file_fingerprint(path: str | Path) -> str:
    status = os.stat(path)
    # Each split of a large corpus asks again. A small file could be rewritten within one tick of the file clock.
    digest = _remembered_digest if status.st_size > _LARGE_BYTES else _digest
    return digest(os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _digest(path: str, *stamp: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


_remembered_digest = lru_cache(_digest)


def derive_seed(*values: Any) -> int:
    """A 63-bit seed that depends on every value."""
    return int(fingerprint(*values)[:16], 16) >> 1
