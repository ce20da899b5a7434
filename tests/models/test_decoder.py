import numpy as np
import pytest
import torch

from causerie.models.decoder import NORM_EPSILON, ROTARY_BASE
from tests.support.networks import VOCABULARY, build, pack, sequences


def as_llama(network):
    transformers = pytest.importorskip("transformers")
    shape = network.shape
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=shape.embedding_size,
        intermediate_size=shape.ffn_size,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        rms_norm_eps=NORM_EPSILON,
        rope_theta=ROTARY_BASE,
        tie_word_embeddings=True,
    )

    def pairs_to_halves(weight):
        return weight.unflatten(0, (shape.heads, -1, 2)).transpose(1, 2).flatten(0, 2)

    weights = {"embed_tokens": network.embeddings.weight, "norm": network.norm.weight}
    for number, block in enumerate(network.blocks):
        (queries, keys, values), (gates, ups) = block.project.weight.chunk(3), block.expand.weight.chunk(2)
        layer = {
            "input_layernorm": block.attention_norm.weight,
            "self_attn.q_proj": pairs_to_halves(queries),
            "self_attn.k_proj": pairs_to_halves(keys),
            "self_attn.v_proj": values,
            "self_attn.o_proj": block.output.weight,
            "post_attention_layernorm": block.feed_forward_norm.weight,
            "mlp.gate_proj": gates,
            "mlp.up_proj": ups,
            "mlp.down_proj": block.contract.weight,
        }
        weights |= {f"layers.{number}.{name}": weight for name, weight in layer.items()}
    llama = transformers.LlamaForCausalLM(config).eval()
    llama.model.load_state_dict({f"{name}.weight": weight for name, weight in weights.items()})
    return llama


@torch.no_grad()
def test_its_weights_are_a_stock_llama():
    network, (tokens,) = build("decoder"), sequences([17])
    ours = network.head.logits(network.read(pack([tokens]), torch.arange(17)))
    torch.testing.assert_close(ours, as_llama(network)(torch.from_numpy(tokens)[None]).logits[0], atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_a_prefix_read_in_pieces_equals_one_read_at_once():
    network, (tokens,) = build("decoder"), sequences([15])
    detour = np.concatenate([tokens[:6], sequences([4], seed=5)[0]])
    pieces = network.extend(network.encode(pack([detour])).first(torch.tensor([6])), pack([tokens[6:]]))
    torch.testing.assert_close(tuple(pieces), tuple(network.encode(pack([tokens]))))
