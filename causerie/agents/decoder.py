"""`--model transformer/decoder`"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from causerie.agents.generator import GeneratorAgent, GeneratorOptions
from causerie.agents.trainable import Loss
from causerie.core.batch import Batch
from causerie.core.stateful import State
from causerie.data.history import HistoryOptions
from causerie.data.tokenizers.options import DictionaryOptions
from causerie.data.vectorizer import Example
from causerie.data.windows import WindowVectorizer
from causerie.models.decoder import Decoder, Prefix
from causerie.models.options import DecoderShape
from causerie.models.packed import Packed


class DecoderOptions(GeneratorOptions):
    """Replies"""

    history: HistoryOptions = HistoryOptions(text_truncate=256)
    dictionary: DictionaryOptions = DictionaryOptions(tokenizer="bytelevelbpe")
    shape: DecoderShape = DecoderShape()


class DecoderAgent(GeneratorAgent):
    """A decoder-only transformer that trains on all the replies of a conversation in one pass."""

    options: DecoderOptions = DecoderOptions()
    network: Decoder
    vectorizer: WindowVectorizer
    training_defaults: ClassVar[Mapping[str, Any]] = {
        **GeneratorAgent.training_defaults,
        "batch_tokens": 768,
        "dynamic_batching": "off",
        "optimizer": "muon",
        "learningrate": 3e-3,
        "weight_decay": 0.1,
        "betas": "0.8,0.99",
        "lr_scheduler": "auto",
        "warmup_updates": 20,
    }
    # The last context that was read alone, as in a chat. It is found by its tokens, so chats cannot mix.
    _last_read: tuple[np.ndarray, Prefix] | None = None

    @property
    def id(self) -> str:
        return "TransformerDecoder"

    def build_network(self) -> Decoder:
        return Decoder(self.options.shape, len(self.tokenizer))

    def build_vectorizer(self) -> WindowVectorizer:
        return WindowVectorizer(self.tokenizer, self.options.history)

    def loss(self, batch: Batch) -> Loss:
        self._last_read = None
        return super().loss(batch)

    def load_state_dict(self, state: State) -> None:
        self._last_read = None
        super().load_state_dict(state)

    def _label_states(self, examples: Sequence[Example], labels: Packed) -> Tensor:
        sequences, places = self.vectorizer.passes(examples)
        return self.network.read(self._pack(sequences, fill=True), torch.from_numpy(places).to(self.placement.device))

    def _context_tokens(self, examples: Sequence[Example]) -> int:
        """Those that are read, each once, and not those that each example can see."""
        sequences, places = self.vectorizer.passes(examples)
        return max(0, sum(map(len, sequences)) - len(places))

    def _encode(self, examples: Sequence[Example]) -> Prefix:
        if len(examples) > 1:
            return super()._encode(examples)
        context, known, prefix = examples[0].context, 0, None
        if self._last_read is not None:
            # One token at least is left to read.
            known = _shared_length(self._last_read[0], context[:-1])
            prefix = self._last_read[1].first(known) if known else None
        prefix = self.network.extend(prefix, self._pack([context[known:]]))
        self._last_read = (context, prefix)
        return prefix


def _shared_length(first: np.ndarray, second: np.ndarray) -> int:
    shorter = min(len(first), len(second))
    return int(np.append(first[:shorter] != second[:shorter], True).argmax())
