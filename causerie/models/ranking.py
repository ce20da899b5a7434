"""Scoring many possible replies against one encoded context."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from causerie.models.network import GeneratorNetwork
from causerie.models.packed import Packed

# Each label in a pass gets its own copy of the context's states, so this bounds memory.
_LABELS_AT_ONCE = 128


def mean_label_losses(network: GeneratorNetwork[Any], memory: Any, row: int, labels: Sequence[np.ndarray]) -> Tensor:
    """(labels,): the mean token loss of each label as a reply to one row of `memory`."""
    head, means = network.head, []
    device = head.weight.device
    for start in range(0, len(labels), _LABELS_AT_ONCE):
        packed = Packed.of(labels[start : start + _LABELS_AT_ONCE], device)
        owners = torch.full_like(packed.lengths, row, device=device)
        losses = head.cross_entropy(network.decode(memory, packed, owners), packed.tokens).losses
        means.append(packed.sum_rows(losses).cpu() / packed.lengths)
    return torch.cat(means)
