"""How close two texts are in the space of word vectors. Each text is its (words, width) vectors, at least one."""

import numpy as np

# The `a` of Arora et al.'s weight a / (a + p).
_SMOOTHING = 1e-3


def rarity_weights(frequencies: np.ndarray) -> np.ndarray:
    return _SMOOTHING / (_SMOOTHING + frequencies)


def cosine(first: np.ndarray, second: np.ndarray) -> float:
    """0 if either vector has no direction."""
    lengths = np.sqrt((first @ first) * (second @ second))
    return float(np.clip(first @ second / lengths, -1, 1)) if lengths else 0.0


def extrema(vectors: np.ndarray) -> np.ndarray:
    """For each dimension, the entry of largest magnitude; in a tie, the positive one."""
    highest, lowest = vectors.max(axis=0), vectors.min(axis=0)
    return np.where(highest >= -lowest, highest, lowest)


def greedy_match(first: np.ndarray, second: np.ndarray) -> float:
    """Each word's best cosine to a word of the other text: the mean of the two texts' means."""
    cosines = (_unit_rows(first) @ _unit_rows(second).T).clip(-1, 1)
    return float(cosines.max(axis=1).mean() + cosines.max(axis=0).mean()) / 2


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths, lengths, 1)
