"""The quasi-hyperbolic optimisers have torch's own as special cases."""

from functools import partial

import pytest
import torch

from causerie.runtime.quasi_hyperbolic import QuasiHyperbolic


def descend(make):
    torch.manual_seed(0)
    weights = torch.randn(5, requires_grad=True)
    optimizer = make([weights], weight_decay=0.1)
    for _ in range(8):
        optimizer.zero_grad()
        (weights - torch.randn(5)).square().sum().backward()
        optimizer.step()
    return weights


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"betas": (0.9,), "nus": (0.0,)}, partial(torch.optim.SGD, lr=0.1)),
        ({"betas": (0.9,), "nus": (0.9,)}, partial(torch.optim.SGD, lr=0.01, momentum=0.9, nesterov=True)),
        ({"betas": (0.9, 0.999), "nus": (1.0,), "eps": 1e-8}, partial(torch.optim.Adam, lr=0.1)),
    ],
)
def test_special_cases(ours, theirs):
    torch.testing.assert_close(descend(partial(QuasiHyperbolic, lr=0.1, **ours)), descend(theirs))
