"""Small networks of every kind, and inputs for them."""

import numpy as np
import torch

from causerie.core.reserved import END
from causerie.models.decoder import Decoder
from causerie.models.options import DecoderShape, Seq2seqShape, TransformerShape
from causerie.models.packed import Packed
from causerie.models.seq2seq import Seq2seq
from causerie.models.transformer import Transformer

VOCABULARY = 23
CPU = torch.device("cpu")


def _seq2seq(**shape):
    return lambda: Seq2seq(Seq2seqShape(hidden_size=12, embedding_size=8, layers=2, **shape), VOCABULARY)


def _transformer(**shape):
    return lambda: Transformer(TransformerShape(embedding_size=12, ffn_size=20, heads=3, **shape), VOCABULARY)


def _decoder():
    network = Decoder(DecoderShape(embedding_size=12, ffn_size=20, heads=3, layers=2), VOCABULARY)
    # Its blocks start as the identity, which would hide any fault in them.
    for parameter in network.parameters():
        if parameter.dim() > 1:
            torch.nn.init.normal_(parameter, std=0.3)
    return network


NETWORKS = {
    "decoder": _decoder,
    "lstm-general": _seq2seq(),
    "lstm-bi-concat": _seq2seq(bidirectional=True, attention="concat", lookup_table="unique"),
    "gru-bi-dot": _seq2seq(rnn_class="gru", bidirectional=True, attention="dot", lookup_table="enc_dec"),
    "rnn-none": _seq2seq(rnn_class="rnn", attention="none", lookup_table="dec_out"),
    "aiayn": _transformer(),
    "xlm": _transformer(variant="xlm", learn_positional_embeddings=True, encoder_layers=1),
    "prelayernorm": _transformer(variant="prelayernorm", activation="gelu"),
}


def build(name, seed=0):
    torch.manual_seed(seed)
    return NETWORKS[name]().eval()


def sequences(lengths, seed=0, *, ended=False):
    generator = np.random.default_rng(seed)
    drawn = [generator.integers(4, VOCABULARY, length) for length in lengths]
    return [np.append(tokens[:-1], END) for tokens in drawn] if ended else drawn


def pack(rows):
    return Packed.of(rows, CPU)
