"""A model of your own, which learns by gradients. Try:

causerie train_model -m examples/custom_model.py:WordMatcher -t chitchat --sampled-candidates 10 -tstep 200
"""

from collections.abc import Sequence
from typing import ClassVar
from zlib import crc32

import torch
from torch import Tensor, nn

from causerie import Batch, Column, DeviceOptions, Loss, Options, Replies, TrainableAgent, option

BUCKETS = 4096


class MatcherOptions(Options):
    """Word matcher"""

    width: int = option(32, minimum=1, help="Of a word's vectors.")
    device: DeviceOptions = DeviceOptions()


class WordMatcher(TrainableAgent):
    """Ranks the candidates by how well their words go with the words that it has heard."""

    options = MatcherOptions()
    training_defaults: ClassVar = {"validation_metric": "hits@1", "learningrate": 0.03}

    def __init__(self, options: MatcherOptions) -> None:
        super().__init__(options)
        tables = {side: nn.EmbeddingBag(BUCKETS, options.width) for side in ("heard", "said")}
        self.network = nn.ModuleDict(tables).to(self.device)

    def loss(self, batch: Batch) -> Loss:
        """The other labels of the batch are the wrong answers."""
        heard = self._encode("heard", [message.text for message in batch.messages])
        scores = heard @ self._encode("said", [message.labels[0] for message in batch.messages]).T
        losses = -scores.log_softmax(1).diagonal()
        shown = {"loss": Column(losses.detach(), torch.ones(len(batch)))}
        return Loss(losses.sum(), len(batch), Replies(self.id, [{}] * len(batch), shown))

    @torch.no_grad()
    def batch_act(self, batch: Batch) -> Replies:
        fields = []
        for message in batch.messages:
            candidates = message.label_candidates or ["I can only choose among candidates."]
            scores = self._encode("said", candidates) @ self._encode("heard", [message.text])[0]
            ranked = [candidates[index] for index in scores.argsort(descending=True).tolist()]
            fields.append({"text": ranked[0], "text_candidates": ranked})
        return Replies(self.id, fields)

    def _encode(self, side: str, texts: Sequence[str]) -> Tensor:
        bags = [[crc32(word.encode()) % BUCKETS for word in text.lower().split()] for text in texts]
        starts = torch.tensor([0, *map(len, bags[:-1])], device=self.device).cumsum(0)
        words = torch.tensor([word for bag in bags for word in bag], dtype=torch.long, device=self.device)
        return self.network[side](words, starts)
