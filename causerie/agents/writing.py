"""Writing and ranking replies to contexts that have been encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn
from torch.nn import functional

from causerie.core.batch import Column
from causerie.core.message import Message
from causerie.core.notices import warn_once
from causerie.data.vectorizer import Example, Vectorizer
from causerie.models.network import GeneratorNetwork
from causerie.models.options import DecodingOptions
from causerie.models.ranking import ending_states, mean_label_losses
from causerie.models.search import Hypothesis, Request, Search


@dataclass(frozen=True)
class Writer:
    network: GeneratorNetwork[Any]
    vectorizer: Vectorizer
    next_utterance: nn.Module | None
    memory: Any

    def write(
        self, examples: Sequence[Example], seeds: Sequence[int], decoding: DecodingOptions, max_tokens: int
    ) -> tuple[list[dict[str, Any]], Column]:
        """The fields of each reply, and the replies' lengths."""
        requests = [Request(seed, self._blocked(each, decoding)) for seed, each in zip(seeds, examples, strict=True)]
        found = Search(self.network, self.memory, requests, decoding, max_tokens).run()
        if decoding.rescore_alpha < 1:
            found = [self._rescore(row, hypotheses, decoding.rescore_alpha) for row, hypotheses in enumerate(found)]
        decode = self.vectorizer.layout.tokenizer.decode
        beams = ([(decode(tokens), score) for tokens, score in hypotheses] for hypotheses in found)
        lengths = np.array([len(hypotheses[0].tokens) + 2 for hypotheses in found])
        return [{"text": own[0][0], "beam_texts": own} for own in beams], Column(lengths, np.ones_like(lengths))

    def rank(self, messages: Sequence[Message], *, by_loss: bool) -> list[dict[str, Any]]:
        head, fields = None if by_loss else self.next_utterance, list[dict[str, Any]]()
        for row, candidates in enumerate(message.label_candidates for message in messages):
            if not candidates:
                warn_once("--rank-candidates is on, but some examples have no label_candidates to rank.")
                fields.append({})
                continue
            given = (self.network, self.memory, row, [self.vectorizer.label(text) for text in candidates])
            costs = -head(ending_states(*given)) if head else mean_label_losses(*given)
            fields.append({"text_candidates": [candidates[index] for index in costs.argsort(stable=True).tolist()]})
        return fields

    def _blocked(self, example: Example, decoding: DecodingOptions) -> np.ndarray | None:
        if not decoding.context_block_ngram:
            return None
        return (self.vectorizer.whole_context(example) if decoding.block_full_context else example.context).copy()

    def _rescore(self, row: int, hypotheses: Sequence[Hypothesis], alpha: float) -> list[Hypothesis]:
        assert self.next_utterance is not None
        replies = [np.array([*hypothesis.tokens, self.network.end]) for hypothesis in hypotheses]
        bonuses = functional.logsigmoid(self.next_utterance(ending_states(self.network, self.memory, row, replies)))
        pairs = zip(hypotheses, bonuses.tolist(), strict=True)
        rescored = (Hypothesis(tokens, alpha * score + (1 - alpha) * bonus) for (tokens, score), bonus in pairs)
        return sorted(rescored, key=lambda hypothesis: -hypothesis.score)
