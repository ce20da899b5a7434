import numpy as np
import pytest
import torch

from causerie.core.reserved import END
from causerie.models.hred import Hred
from causerie.models.options import HredShape
from tests.support.networks import HEARD, MARKS, PINNED, SAID, VOCABULARY, pack

FLAGS = {HEARD: [1.0, 0.0], SAID: [0.0, 1.0], PINNED: [0.0, 0.0]}
# Lengths on both sides of each limit by which utterances are grouped, and an empty one.
CONVERSATIONS = [
    [(PINNED, 3), (HEARD, 20), (SAID, 0), (HEARD, 7)],
    [(HEARD, 8)],
    [(SAID, 15), (HEARD, 16), (HEARD, 1)],
]


def network_with(**shape):
    torch.manual_seed(0)
    return Hred(HredShape(hidden_size=6, embedding_size=4, layers=2, **shape), VOCABULARY, MARKS).eval()


def plain_summary(network, utterances):
    """torch's own layers on one utterance at a time, so there is no padding to read."""
    vectors = []
    for mark, words in utterances:
        outputs, _ = network.utterance_encoder(network.encoder_embeddings(torch.tensor([*words, END])))
        vectors.append(torch.cat([outputs[-1, :6], outputs[0, 6:], torch.tensor(FLAGS[mark])]))
    return network.context_encoder(torch.stack(vectors))[0][-1]


@pytest.mark.parametrize("cell", ["lstm", "gru", "rnn"])
def test_trap_15_neither_encoder_reads_padding(cell):
    network, generator = network_with(rnn_class=cell), np.random.default_rng(0)
    dialogs = [[(mark, generator.integers(4, 20, size).tolist()) for mark, size in each] for each in CONVERSATIONS]
    contexts = [np.array([token for mark, words in each for token in (*words, mark)]) for each in dialogs]
    expected = torch.stack([plain_summary(network, each) for each in dialogs])
    torch.testing.assert_close(network.encode(pack(contexts)).summary, expected)


def test_each_gates_recurrent_weights_start_orthogonal():
    network = network_with()
    for layer in (network.utterance_encoder, network.context_encoder, network.decoder):
        gates = layer.weight_hh_l0.detach().unflatten(0, (4, 6))
        torch.testing.assert_close(gates @ gates.mT, torch.eye(6).expand(4, 6, 6))


@pytest.mark.parametrize(("sharing", "width", "tied"), [("all", 4, True), ("enc_dec", 6, False)])
def test_an_untied_output_layer_reads_the_decoder_directly(sharing, width, tied):
    network = network_with(lookup_table=sharing)
    assert network.head.weight.shape == (VOCABULARY, width)
    assert (network.head.weight is network.encoder_embeddings.weight) == tied


@pytest.mark.parametrize(("rate", "varies"), [(None, False), (0.25, True)])
def test_utterance_dropout_follows_dropout_unless_it_is_given(rate, varies):
    network, contexts = network_with(dropout=0, utterance_dropout=rate).train(), pack([np.array([5, SAID, 6, HEARD])])
    assert torch.equal(network.encode(contexts).summary, network.encode(contexts).summary) != varies
