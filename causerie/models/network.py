"""What training, ranking and decoding need from a network that writes replies."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from torch import Tensor, nn

from causerie.models.head import Head
from causerie.models.packed import Packed

Memory = TypeVar("Memory")


class DecodingState(ABC):
    """Replies in progress: the same number of hypotheses for each dialog, one row each."""

    @abstractmethod
    def step(self, tokens: Tensor) -> Tensor:
        """Read (dialogs, hypotheses) tokens, and give the (rows, hidden) states that predict the next."""

    @abstractmethod
    def select(self, rows: Tensor, dialogs: Tensor | None) -> None:
        """Go on from these rows. `dialogs` lists the dialogs that remain, when some have finished."""


class GeneratorNetwork(nn.Module, ABC, Generic[Memory]):
    @property
    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def encode(self, contexts: Packed) -> Memory: ...

    @abstractmethod
    def decode(self, memory: Memory, labels: Packed, owners: Tensor | None = None) -> Tensor:
        """The (tokens, hidden) states that predict each token of `labels` from the ones before it.

        `owners` gives each label's row in `memory`; without it they pair off in order.
        """

    @abstractmethod
    def begin(self, memory: Memory, hypotheses: int, max_tokens: int) -> DecodingState: ...
