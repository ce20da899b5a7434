"""Short digests that tell whether two things are the same, across processes and machines."""

import hashlib
import json
from pathlib import Path
from typing import Any


def fingerprint(*values: Any) -> str:
    """A digest of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def file_fingerprint(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def derive_seed(*values: Any) -> int:
    """A 63-bit seed that depends on every value."""
    return int(fingerprint(*values)[:16], 16) >> 1
