"""Dropout with a quicker mask. torch's CPU generator spends a whole draw on every element."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16


def dropout(inputs: Tensor, rate: float, training: bool) -> Tensor:
    """On a CPU, each 64-bit draw decides four elements, so `rate` is rounded to a multiple of 1/65536."""
    if not (training and rate):
        return inputs
    if not inputs.is_cpu or torch.compiler.is_compiling():
        return functional.dropout(inputs, rate)
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    draws = torch.empty(-(-inputs.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: inputs.numel()].view(inputs.shape) >= dropped - _LEVELS // 2
    return inputs * kept.to(inputs.dtype).mul_(_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
