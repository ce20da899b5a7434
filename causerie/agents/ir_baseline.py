"""Retrieval by word overlap, in which rare words count for more."""

import math
from collections import Counter, deque
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from causerie.agents.agent import Agent
from causerie.agents.baselines import NO_ANSWER, CandidateOptions, read_candidates
from causerie.core.message import Message
from causerie.core.notices import warn_once
from causerie.core.options import option
from causerie.core.stateful import State, unpack
from causerie.data.tokenizers.words import SPLITTERS

_RANKED = 100


class IrBaselineOptions(CandidateOptions):
    """Retrieval"""

    length_penalty: float = option(0.5, "-lp", help="Exponent of the lengths by which an overlap is divided.")
    history_size: int = option(1, "-hsz", minimum=1, help="How many of the partner's turns make the query.")


class IrBaselineAgent(Agent):
    """Ranks candidates by the words they share with the query. Training only counts words."""

    options = IrBaselineOptions()

    def __init__(self, options: IrBaselineOptions | None = None) -> None:
        super().__init__(options)
        self._fixed_candidates = read_candidates(self.options)
        self._word_counts: Counter[str] = Counter()
        self._heard: deque[str] = deque(maxlen=self.options.history_size)

    def observe(self, message: Mapping[str, Any]) -> None:
        # A hand-written loop need not call reset between episodes.
        if self.observation.episode_done:
            self.reset()
        super().observe(message)
        self._heard.append(self.observation.text)
        if self.observation.labels:
            for text in (self.observation.text, *self.observation.labels):
                self._word_counts.update(_words(text))

    def act(self) -> Message:
        candidates = self._fixed_candidates or self.observation.label_candidates
        if not candidates:
            warn_once("ir_baseline has no candidates to rank. Try --sampled-candidates 20 or --label-candidates-file.")
            return Message(id=self.id, text=NO_ANSWER)
        query = _words(" ".join(self._heard))
        weights = {word: 1 / (1 + math.log(1 + self._word_counts[word])) for word in query}

        def score(candidate: str) -> float:
            words = _distinct_words(candidate)
            lengths = math.sqrt(len(words) * len(query))
            divisor = lengths**self.options.length_penalty if lengths else 1
            return sum(weights.get(word, 0) for word in words) / max(1, divisor)

        ranked = sorted(candidates, key=score, reverse=True)[:_RANKED]
        return Message(id=self.id, text=ranked[0], text_candidates=ranked)

    def reset(self) -> None:
        super().reset()
        self._heard.clear()

    def state_dict(self) -> State:
        return {"word_counts": dict(self._word_counts)}

    def load_state_dict(self, state: State) -> None:
        self._word_counts = Counter(*unpack(state, "word_counts"))


def _words(text: str) -> list[str]:
    return SPLITTERS["re"](text.lower())


@lru_cache(maxsize=65536)
def _distinct_words(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_words(text)))
