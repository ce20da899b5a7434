"""Conversations for a decoder-only model, which reads many turns in one pass.

History is cut in hops, not token by token. Between two hops each turn's context extends the one before, so
training needs one pass for all their replies and a chat can keep its cache. The rule looks only at earlier
turns, so training, evaluation and chat all give a reply the same context.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causerie.core.dialog import Turn
from causerie.core.reserved import END, START
from causerie.data.batching import Packing
from causerie.data.corpus import Corpus
from causerie.data.history import Entry, HistoryOptions, Layout
from causerie.data.ragged import Ragged, offsets_of, ranges
from causerie.data.token_store import TokenStore
from causerie.data.tokenizers.base import Tokenizer
from causerie.data.truncation import Frames, hopping_frames
from causerie.data.vectorizer import Example, Vectorizer


class TurnLayout(Layout):
    """`pinned __end__ heard __start__ said __end__ heard ...`"""

    def __init__(self, tokenizer: Tokenizer, options: HistoryOptions) -> None:
        super().__init__(tokenizer, options)
        self._newline = tokenizer.encode("\n")

    def pinned_entry(self, pinned: str) -> Entry:
        return Entry(pinned, (), (END,))

    def turn_entries(self, turn: Turn, previous: Turn | None) -> list[Entry]:
        if turn.own:
            return [Entry(turn.text, (START,), (END,))]
        return [Entry(turn.text, self._newline if previous and not previous.own else ())]


class Passes(NamedTuple):
    sequences: list[np.ndarray]
    label_places: np.ndarray
    """For each label token of each example, the place that predicts it among all the sequences' tokens."""


class WindowVectorizer(Vectorizer):
    def __init__(self, tokenizer: Tokenizer, options: HistoryOptions) -> None:
        super().__init__(TurnLayout(tokenizer, options))
        self._replies_are_history = options.use_reply != "none"

    def packing(self, corpus: Corpus, training: bool) -> Packing:
        """A group is a window: the rows between two hops."""
        framed = self.framed(corpus)
        rows = Packing.by_row(corpus, training).groups.values
        windows = np.stack([framed.store.episode[rows], framed.kept.pinned[rows], framed.kept.start[rows]])
        differs = np.diff(windows).any(0) | (not self._replies_are_history)
        groups = Ragged(rows, np.concatenate([[0], np.flatnonzero(differs) + 1, [len(rows)]]))
        last_rows = rows[groups.offsets[1:] - 1]
        tokens = framed.kept.lengths[last_rows] + self._label_lengths(framed.store)[last_rows]
        return Packing(groups, tokens, tokens)

    def passes(self, examples: Sequence[Example]) -> Passes:
        """As few sequences as hold every labelled example's context and label."""
        labelled = [example for example in examples if len(example.label)]
        windows = [self._window_of(example) for example in labelled]
        longest: dict[object, Example] = {}
        for window, example in zip(windows, labelled, strict=True):
            if window not in longest or example.row > longest[window].row:
                longest[window] = example
        sequences = [np.concatenate([last.context, [START], last.label[:-1]]) for last in longest.values()]
        starts = dict(zip(longest, offsets_of(np.array([len(each) for each in sequences])), strict=False))
        label_starts = [starts[window] + len(each.context) for window, each in zip(windows, labelled, strict=True)]
        label_lengths = [len(example.label) for example in labelled]
        return Passes(sequences, ranges(np.array(label_starts, dtype=int), np.array(label_lengths, dtype=int)))

    def _window_of(self, example: Example) -> object:
        """An example shares a pass only if its label is what the later ones have in their history."""
        framed, row = example.framed, example.row
        if example.label_choice or not self._replies_are_history:
            return id(example)
        return id(framed), framed.store.episode[row], framed.kept.pinned[row], framed.kept.start[row]

    def _truncate(self, store: TokenStore, whole: Frames, limit: int) -> Frames:
        return hopping_frames(store, whole, limit)
