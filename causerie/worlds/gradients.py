"""The gradient of a batch's mean loss, however the batch is dealt to ranks and cut into pieces."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from causerie.agents.trainable import Loss, TrainableAgent
from causerie.core.batch import Batch, Replies
from causerie.runtime.ranks import current_ranks

Accumulate = Callable[[Callable[[int], Sequence[Any]], Callable[[Any], tuple[Tensor, Any]]], list[Any]]
"""As `Updater.accumulate`."""


class Lesson(NamedTuple):
    """What came of one piece."""

    piece: Batch
    is_own: bool
    """A rank with too few examples repeats one, at no weight, so as to take part in every exchange."""
    replies: Replies
    side_inputs: Any
    then: Callable[[], Loss] | None


def learn_from(
    agent: TrainableAgent, batch: Batch, hands: Sequence[Batch], parts: int, accumulate: Accumulate
) -> list[Lesson]:
    """`hands` are the ranks' shares of the batch. Each goes through the network in `parts` pieces."""
    hand = hands[current_ranks().index]
    fewest = min(parts, max(len(each.groups) for each in hands))
    targets: int | None = None

    def split(fineness: int) -> list[tuple[Batch, bool]]:
        pieces = [(piece, True) for piece in hand.split(parts * fineness) if piece.groups]
        return pieces + [(batch.part(batch.groups[:1]), False)] * (fewest - len(pieces))

    def loss_of(entry: tuple[Batch, bool]) -> tuple[Tensor, Lesson]:
        nonlocal targets
        piece, is_own = entry
        loss = agent.loss(piece)
        # Dividing by the whole batch's count makes the update the same however the batch is split.
        targets = targets or (loss.targets if piece is batch else agent.count_targets(batch))
        return _share_and_lesson(loss, piece, is_own, targets, len(batch))

    return accumulate(split, loss_of)


def learn_on(lessons: Sequence[Lesson], targets: int, examples: int, accumulate: Accumulate) -> list[Lesson]:
    """The next stage of the same pieces. The whole batch has so many targets in it, and so many examples."""

    def loss_of(lesson: Lesson) -> tuple[Tensor, Lesson]:
        assert lesson.then is not None
        return _share_and_lesson(lesson.then(), lesson.piece, lesson.is_own, targets, examples)

    return accumulate(lambda fineness: lessons, loss_of)


def _share_and_lesson(loss: Loss, piece: Batch, is_own: bool, targets: int, examples: int) -> tuple[Tensor, Lesson]:
    share = loss.share_of_mean(targets, examples)
    return share if is_own else 0 * share, Lesson(piece, is_own, loss.replies, loss.side_inputs, loss.then)


def answers_in(lessons: Sequence[Lesson]) -> list[tuple[Batch, Replies]]:
    return [(lesson.piece, lesson.replies) for lesson in lessons if lesson.is_own]
