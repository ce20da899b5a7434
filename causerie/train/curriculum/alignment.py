"""The bandit's payoff: how far a training batch pulls the weights the way that validation data would."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from causerie.agents.trainable import TrainableAgent
from causerie.core.batch import Batch
from causerie.core.fingerprint import derive_seed
from causerie.core.stateful import State, unpack
from causerie.data.batching import BatchPlan, Stream
from causerie.data.corpus import Corpus

# One batch's gradient is mostly noise, and averaging keeps what the last ten or so have in common.
_KEPT = 0.9


class GradientAlignment:
    """The validation gradient only steers the choice of training batches. No update is made from it."""

    def __init__(self, agent: TrainableAgent, validation: Sequence[Corpus], plan: BatchPlan, period: int) -> None:
        self._agent = agent
        self._validation = validation
        self._seed = plan.seed
        self._stream = Stream([agent.packing(corpus, True) for corpus in validation], [1] * len(validation), plan)
        self._period = period
        self._parameters = [parameter for parameter in agent.network.parameters() if parameter.requires_grad]
        self._directions = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._lengths = self._measure_directions()
        self._measurements = 0

    def measure(self) -> float:
        """The mean over weight tensors of the cosine between the two gradients.

        Taken over all weights at once, it would be decided by the few tensors with the largest gradients.
        """
        if self._measurements % self._period == 0:
            self._probe()
        self._measurements += 1
        cosines = [
            gradient.dot(direction.view(-1)) / (gradient.dot(gradient).sqrt() * length)
            for parameter, direction, length in zip(self._parameters, self._directions, self._lengths, strict=True)
            if parameter.grad is not None and parameter.dim() > 1
            for gradient in [parameter.grad.to_dense().reshape(-1)]
        ]
        return torch.stack(cosines).nanmean().item() if cosines else math.nan

    def state_dict(self) -> State:
        return {"measurements": self._measurements, "order": self._stream.state_dict(), "directions": self._directions}

    def load_state_dict(self, state: State) -> None:
        measurements, order, directions = unpack(state, "measurements", "order", "directions")
        if self._stream.fits(order) and [each.shape for each in directions] == [p.shape for p in self._parameters]:
            self._measurements = measurements
            self._stream.load_state_dict(order)
            for own, saved in zip(self._directions, directions, strict=True):
                own.copy_(saved)
            self._lengths = self._measure_directions()

    def _probe(self) -> None:
        # Buffers hold statistics such as batch norm's, which validation data must not reach.
        buffers = [(buffer, buffer.clone()) for buffer in self._agent.network.buffers()]
        seed = derive_seed(self._seed, "probe", self._measurements)
        loss = self._agent.loss(Batch(self._validation, next(self._stream), training=True, seed=seed))
        gradients = torch.autograd.grad(loss.total, self._parameters, allow_unused=True)
        for direction, gradient in zip(self._directions, gradients, strict=True):
            if gradient is not None:
                direction.lerp_(gradient.to_dense().div(loss.targets).nan_to_num_(0, 0, 0), 1 - _KEPT)
        for buffer, before in buffers:
            buffer.copy_(before)
        self._lengths = self._measure_directions()

    def _measure_directions(self) -> list[Tensor]:
        return [direction.norm() for direction in self._directions]
