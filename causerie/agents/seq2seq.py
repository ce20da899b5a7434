"""`--model seq2seq`"""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from causerie.agents.encoder_decoder import EncoderDecoderAgent, EncoderDecoderOptions
from causerie.data.tokenizers.base import RESERVED
from causerie.models.options import Seq2seqShape
from causerie.models.seq2seq import Seq2seq


class Seq2seqOptions(EncoderDecoderOptions):
    """Replies"""

    shape: Seq2seqShape = Seq2seqShape()


class Seq2seqAgent(EncoderDecoderAgent):
    """A recurrent encoder and decoder with attention."""

    options: Seq2seqOptions = Seq2seqOptions()
    training_defaults: ClassVar[Mapping[str, Any]] = {**EncoderDecoderAgent.training_defaults, "learningrate": 2e-3}
    # An LSTM's work space has another size in every batch. Keeping those blocks would take half as much memory again.
    _largest_kept_megabytes = 6

    @property
    def id(self) -> str:
        return "Seq2Seq"

    def build_network(self) -> Seq2seq:
        network = Seq2seq(self.options.shape, len(self.tokenizer))
        # Starting from the tokens' frequencies saves the hundreds of updates that learning them would take.
        counts = torch.tensor([1 if token in RESERVED else count for token, count in self.tokenizer.counts.items()])
        counts[self.tokenizer.ids["__end__"]] = counts.max()
        with torch.no_grad():
            network.output_bias.copy_((counts + 1).log() - (counts + 1).log().mean())
        return network
