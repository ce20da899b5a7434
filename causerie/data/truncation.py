"""Which part of its history each example keeps."""

from typing import NamedTuple

import numpy as np

from causerie.data.token_store import TokenStore


class Frames(NamedTuple):
    """By row: the context is the first `pinned` pinned tokens, then `start:stop` of the store's entries."""

    pinned: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return self.pinned + self.stop - self.start


def whole_frames(store: TokenStore, history_size: int | None, trailing_tokens: int) -> Frames:
    """The frames before any limit on tokens."""
    first = (
        store.first_entry if history_size is None else np.maximum(store.first_entry, store.stop_entry - history_size)
    )
    start = store.entries.offsets[first]
    stop = np.maximum(start, store.entries.offsets[store.stop_entry] - trailing_tokens)
    return Frames(store.pinned.lengths[store.episode], start, stop)


def sliding_frames(store: TokenStore, whole: Frames, limit: int) -> Frames:
    """The newest tokens that fit beside the pinned ones.

    Pinned text yields only to the newest utterance, and for no more than half of the limit.
    """
    newest = whole.stop - np.maximum(whole.start, store.entries.offsets[np.maximum(store.stop_entry - 1, 0)])
    pinned = np.minimum(whole.pinned, limit - np.clip(newest, 0, (limit + 1) // 2))
    return Frames(pinned, np.maximum(whole.start, whole.stop - (limit - pinned)), whole.stop)
