"""The arithmetic of CVAE and DialogWAE, against references worked out another way."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from causerie.core.reserved import END, UNKNOWN
from causerie.models.dialogwae import BatchNorm, Critic, hard_choice
from causerie.models.latent import Gaussian
from tests.support.networks import build, pack, sequences


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_divergence_is_that_of_torch_distributions():
    first, second = Gaussian.of(torch.randn(4, 10)), Gaussian.of(2 * torch.randn(4, 10))
    expected = kl_divergence(*(Normal(each.mean, each.log_variance.exp().sqrt()) for each in (first, second))).sum(1)
    torch.testing.assert_close(first.divergence_from(second), expected, rtol=1e-5, atol=1e-5)


def test_a_sample_is_scaled_by_the_standard_deviation():
    gaussian = Gaussian(torch.tensor([[1.0]]), torch.tensor([[9.0]]).log())
    assert gaussian.sample(torch.tensor([[2.0]])).item() == pytest.approx(7)


def test_wild_statistics_give_a_finite_divergence():
    first, second = Gaussian.of(torch.tensor([[1e6, 1e6]])), Gaussian.of(torch.tensor([[-1e6, -1e6]]))
    assert first.divergence_from(second).isfinite() and second.divergence_from(first).isfinite()


def test_the_bag_of_words_counts_each_word_and_no_reserved_token():
    network, summary, latent = build("cvae"), torch.randn(3, 12), torch.randn(3, 5)
    responses = pack([np.array([7, 9, 7, END]), np.array([UNKNOWN, 5, END]), np.array([END])])
    odds = network.bag_output(network.to_bag(torch.cat([summary, latent], 1))).log_softmax(1)
    expected = -torch.stack([2 * odds[0, 7] + odds[0, 9], odds[1, 5], torch.tensor(0.0)])
    torch.testing.assert_close(network.bag_of_words_losses(summary, latent, responses), expected)


def test_the_posterior_reads_each_response_and_no_padding():
    network, summary, responses = build("cvae"), torch.randn(1, 12), sequences([2, 9], ended=True)
    together = network.posterior(summary.expand(2, -1), pack(responses)).mean
    alone = torch.cat([network.posterior(summary, pack([response])).mean for response in responses])
    torch.testing.assert_close(together, alone)
    assert not torch.allclose(together[0], together[1])


@pytest.mark.parametrize("name", ["cvae", "dialogwae"])
def test_noise_reaches_every_layer_of_the_decoder_in_its_own_row(name):
    network, contexts = build(name), pack(sequences([4, 6]))
    noise = torch.randn(2, network.noise_size) * torch.tensor([[1.0], [0.0]])
    moved = (network.encode(contexts, noise).state[0] != network.encode(contexts).state[0]).any(2)
    assert moved[:, 0].all() and not moved[:, 1].any()


def test_trap_15_the_gradient_penalty_is_each_examples_own():
    critic, latent, context = build("dialogwae").critic, torch.randn(6, 5), torch.randn(6, 12)
    critic.train()
    slopes = [
        torch.autograd.functional.jacobian(lambda z, row=row: critic(z[None], context[[row]])[0], latent[row])
        for row in range(6)
    ]
    torch.testing.assert_close(critic.gradient_penalties(latent, context), (torch.stack(slopes).norm(dim=1) - 1) ** 2)


def test_the_gradient_penalty_trains_a_critic_large_enough_for_onednn(monkeypatch):
    monkeypatch.setattr("causerie.models.linear.suits_onednn", lambda inputs, weight: True)
    critic, latent, context = Critic(24, 64), torch.randn(32, 8), torch.randn(32, 16)
    optimizer = torch.optim.Adam(critic.parameters(), lr=0.01)
    for _ in range(40):
        optimizer.zero_grad()
        penalty = critic.gradient_penalties(latent, context).mean()
        penalty.backward()
        optimizer.step()
    assert penalty < 0.2


def test_batch_norm_is_torchs_and_a_lone_row_takes_the_running_statistics():
    ours, theirs, inputs = BatchNorm(3), torch.nn.BatchNorm1d(3), 5 * torch.randn(4, 3) + 2
    torch.testing.assert_close(ours(inputs), theirs(inputs))
    torch.testing.assert_close(ours(inputs[:1]), theirs.eval()(inputs[:1]))
    torch.testing.assert_close(ours.eval()(inputs), theirs(inputs))


def test_a_component_is_chosen_as_often_as_its_probability_says():
    probabilities = torch.tensor([0.6, 0.3, 0.1])
    choices = hard_choice(probabilities.log().expand(20_000, 3), torch.randn(20_000, 3), 0.1)
    assert set(choices.flatten().tolist()) == {0, 1} and (choices.sum(1) == 1).all()
    torch.testing.assert_close(choices.mean(0), probabilities, atol=0.015, rtol=0)
