"""Agents whose weights are learnt by gradient descent. The world, not the agent, makes the updates."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from causerie.agents.agent import BatchAgent
from causerie.core.batch import Batch, Replies
from causerie.runtime.device import Placement


class Loss(NamedTuple):
    total: Tensor
    """Summed over the batch, with its gradient."""
    targets: int
    """How many things were summed, such as label tokens."""
    replies: Replies
    """Detached values for each row, for the teacher and the report."""


class TrainableAgent(BatchAgent):
    network: nn.Module
    placement: Placement
    needs_training = True
    training_defaults: ClassVar[Mapping[str, Any]] = {"validation_metric": "loss"}

    @abstractmethod
    def loss(self, batch: Batch) -> Loss: ...

    def count_targets(self, batch: Batch) -> int:
        """The `targets` that `loss` will give, known beforehand so that split batches are weighted exactly."""
        return len(batch)
