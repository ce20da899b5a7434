"""`--model transformer/generator`"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from causerie.agents.encoder_decoder import EncoderDecoderAgent, EncoderDecoderOptions
from causerie.core.notices import say_once
from causerie.data.vectorizer import EncoderVectorizer, Vectorizer
from causerie.models.options import TransformerShape
from causerie.models.transformer import Transformer


class TransformerOptions(EncoderDecoderOptions):
    """Replies"""

    shape: TransformerShape = TransformerShape()


class TransformerGeneratorAgent(EncoderDecoderAgent):
    """An encoder-decoder transformer."""

    options: TransformerOptions = TransformerOptions()
    training_defaults: ClassVar[Mapping[str, Any]] = {
        **EncoderDecoderAgent.training_defaults,
        "dynamic_batching": "off",
        "optimizer": "muon",
        "learningrate": 1e-3,
    }
    # A batch's logits are larger than this and never twice the same size, so keeping them would leave holes.
    _largest_kept_megabytes = 32

    @property
    def id(self) -> str:
        return "TransformerGenerator"

    @property
    def max_reply_tokens(self) -> int:
        return min(super().max_reply_tokens, self.options.shape.positions)

    def build_network(self) -> Transformer:
        return Transformer(self.options.shape, len(self.tokenizer))

    def build_vectorizer(self) -> Vectorizer:
        history, positions = self.options.history, self.options.shape.positions
        limits = {"text_truncate": history.text_truncate, "label_truncate": history.label_truncate}
        for name, limit in limits.items():
            if limit is None or limit > positions:
                say_once(f"--{name.replace('_', '-')} is taken as {positions}, the model's --n-positions.")
                limits[name] = positions
        return EncoderVectorizer(self.tokenizer, replace(history, **limits))  # type: ignore[arg-type]
