import copy

import pytest
import torch
from torch import nn

from causerie.runtime.muon import Muon, iterate, iterate_on_gram, orthogonalise


def test_singular_values_end_near_one_and_directions_stay():
    torch.manual_seed(0)
    for matrices in (torch.randn(3, 8, 30), torch.randn(3, 30, 8)):
        left, _, right = torch.linalg.svd(matrices, full_matrices=False)
        in_their_basis = left.mT @ orthogonalise(matrices).float() @ right.mT
        torch.testing.assert_close(in_their_basis, torch.eye(8).expand(3, 8, 8), atol=0.35, rtol=0)


def test_it_steps_like_torchs_muon_and_adamw_together():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Embedding(9, 8), nn.Linear(8, 16), nn.Linear(16, 8), nn.Linear(8, 16))
    theirs = copy.deepcopy(ours)
    settings = {"lr": 0.01, "weight_decay": 0.1}
    matrices = [layer.weight for layer in theirs[1:]]
    others = [{"params": theirs[0].weight}, {"params": [layer.bias for layer in theirs[1:]], "weight_decay": 0}]
    optimizers = [
        Muon(ours, betas=(0.9, 0.99), eps=1e-8, **settings),
        torch.optim.Muon(matrices, momentum=0.85, adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW(others, betas=(0.9, 0.99), lr=0.04, weight_decay=0.025),
    ]
    for _ in range(3):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=5e-4, rtol=0)


@pytest.mark.parametrize("rank", [1, 5, 48])
def test_steps_on_the_gram_matrix_are_the_plain_steps(rank):
    torch.manual_seed(0)
    wide = torch.randn(3, 48, rank) @ torch.randn(3, rank, 160)
    wide /= wide.norm(dim=(1, 2), keepdim=True)
    torch.testing.assert_close(iterate_on_gram(wide), iterate(wide), atol=2e-3, rtol=0)
