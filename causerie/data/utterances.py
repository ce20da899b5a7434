"""Contexts for a model that reads each utterance apart. Every line of text is an utterance, closed by a mark.

A mark that follows its utterance outlives truncation, which takes tokens from the front.
"""

from typing import NamedTuple

import numpy as np

from causerie.core.dialog import Turn
from causerie.data.history import Entry, HistoryOptions, Layout
from causerie.data.tokenizers.base import Codec
from causerie.data.vectorizer import Example, FramedStore, Vectorizer

MARK_TOKENS = ("__heard__", "__said__", "__pinned__")


class Marks(NamedTuple):
    """The ids that close the partner's utterances, the model's own, and pinned lines."""

    heard: int
    said: int
    pinned: int

    @classmethod
    def of(cls, tokenizer: Codec) -> "Marks":
        return cls(*(tokenizer.ids[token] for token in MARK_TOKENS))


class UtteranceLayout(Layout):
    def __init__(self, tokenizer: Codec, options: HistoryOptions) -> None:
        super().__init__(tokenizer, options)
        self._marks = Marks.of(tokenizer)

    def pinned_entry(self, pinned: str) -> Entry:
        *earlier, last = pinned.split("\n")
        prefix = [token for line in earlier for token in (*self.tokenizer.encode(line), self._marks.pinned)]
        return Entry(last, prefix, (self._marks.pinned,) if pinned else ())

    def turn_entries(self, turn: Turn, previous: Turn | None) -> list[Entry]:
        """An opening text of several lines is the conversation so far: speakers alternate, and the partner is last."""
        lines, alternates = turn.text.split("\n"), previous is None
        owns = (turn.own or (alternates and later % 2 == 1) for later in reversed(range(len(lines))))
        return [
            Entry(line, (), (self._marks.said if own else self._marks.heard,))
            for line, own in zip(lines, owns, strict=True)
        ]


class UtteranceVectorizer(Vectorizer):
    def __init__(self, tokenizer: Codec, options: HistoryOptions) -> None:
        super().__init__(UtteranceLayout(tokenizer, options))
        self._marks = Marks.of(tokenizer)

    def _context(self, history: np.ndarray) -> np.ndarray:
        return history if len(history) else np.array([self._marks.heard], dtype=np.int32)

    def _example(self, framed: FramedStore, row: int, choice: int, reordered: np.ndarray | None = None) -> Example:
        example = super()._example(framed, row, choice, reordered)
        # Pinned text is cut from its end, and without a mark there it would run into the next utterance.
        if pinned := framed.kept.pinned[row]:
            example.context[pinned - 1] = self._marks.pinned
        return example
