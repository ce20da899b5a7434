"""Small networks of every kind, and inputs for them."""

import numpy as np
import torch

from causerie.core.reserved import END
from causerie.models.cvae import Cvae
from causerie.models.decoder import Decoder
from causerie.models.dialogwae import DialogWae
from causerie.models.hred import Hred
from causerie.models.options import CvaeShape, DecoderShape, DialogWaeShape, HredShape, Seq2seqShape, TransformerShape
from causerie.models.packed import Packed
from causerie.models.seq2seq import Seq2seq
from causerie.models.transformer import Transformer

VOCABULARY = 23
CPU = torch.device("cpu")
# Within the vocabulary, so that random contexts fall into utterances.
MARKS = HEARD, SAID, PINNED = 20, 21, 22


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


def _dialogwae():
    shape = DialogWaeShape(
        rnn_class="gru",
        hidden_size=12,
        embedding_size=8,
        lookup_table="enc_dec",
        latent_size=5,
        critic_size=7,
        gmp=True,
    )
    network = DialogWae(shape, VOCABULARY, MARKS)
    # These start so small that z and the critic's scores would be next to nothing.
    for part in (network.prior, network.posterior, network.critic):
        for parameter in part.parameters():
            torch.nn.init.normal_(parameter, std=0.5)
    return network


NETWORKS = {
    "decoder": _decoder,
    "lstm-general": _seq2seq(),
    "lstm-bi-concat": _seq2seq(bidirectional=True, attention="concat", lookup_table="unique"),
    "gru-bi-dot": _seq2seq(rnn_class="gru", bidirectional=True, attention="dot", lookup_table="enc_dec"),
    "rnn-none": _seq2seq(rnn_class="rnn", attention="none", lookup_table="dec_out"),
    "hred": lambda: Hred(HredShape(hidden_size=12, embedding_size=8, layers=2), VOCABULARY, MARKS),
    "cvae": lambda: Cvae(CvaeShape(hidden_size=12, embedding_size=8, layers=2, latent_size=5, bow_size=7), VOCABULARY),
    "dialogwae": _dialogwae,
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
