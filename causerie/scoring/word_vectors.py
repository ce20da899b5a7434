"""Words, and a table with a vector for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

# The value of `--word-vectors` that stands for vectors fitted on the training text.
FITTED = "fitted"

# Pretrained vectors are kept for the training words and for this many others, the first that their source lists.
COMMON_WORDS = 100_000


def words_of(text: str) -> list[str]:
    return text.lower().split()


@dataclass(frozen=True, eq=False)
class WordVectors:
    index: Mapping[str, int]
    """Each word's row."""
    matrix: np.ndarray
    """(words, width), in float32. It may be a read-only view of the cache."""
    description: str
    """The source and the size in words, for logs and reports."""
    fingerprint: str
    """Equal for equal words and numbers, wherever they came from."""

    def known(self, words: Iterable[str]) -> list[str]:
        return [word for word in words if word in self.index]

    def of(self, words: Iterable[str]) -> np.ndarray:
        """The (words, width) vectors of known words, in float64."""
        return self.matrix[[self.index[word] for word in words]].astype(np.float64)
