"""Learning from a teacher's labels by gradient descent."""

from causerie.agents.trainable import TrainableAgent
from causerie.core.metrics import Report
from causerie.core.stateful import Stateful
from causerie.runtime.updater import Updater
from causerie.teachers.teacher import Teacher
from causerie.worlds.exchange import ExchangeWorld
from causerie.worlds.world import Progress


class SupervisedWorld(ExchangeWorld):
    """One parley is one update, so a checkpoint never falls between the parts of an accumulated gradient."""

    agent: TrainableAgent

    def __init__(self, teacher: Teacher, agent: TrainableAgent, updater: Updater, parts: int = 1) -> None:
        """Each of the teacher's batches is put through the network in `parts` pieces."""
        super().__init__(teacher, agent)
        self._updater = updater
        self._parts_of_batch = parts

    def parley(self) -> Progress:
        with self._throughput.timing():
            self.teacher.share_done = self.share_done
            batch = self.teacher.next_batch()
            assert batch is not None, "a training teacher never runs out"
            pieces = batch.split(self._parts_of_batch)
            # Dividing by the whole batch's count makes the update the same however the batch is split.
            count = self.agent.count_targets(batch) if len(pieces) > 1 else None
            for piece in pieces:
                loss = self.agent.loss(piece)
                self._updater.backward(loss.total / (count or loss.targets))
                self._mark(piece, loss.replies)
            self._updater.step(self.share_done)
            self._throughput.count_update()
        return Progress(examples=len(batch), batches=len(pieces), updates=1)

    def report(self) -> Report:
        return super().report() | self._updater.report()

    def reset_metrics(self) -> None:
        super().reset_metrics()
        self._updater.reset_metrics()

    def receive_metrics(self, report: Report) -> None:
        self._updater.receive_metrics(report)
        super().receive_metrics(report)

    def _parts(self) -> dict[str, Stateful]:
        return {**super()._parts(), "updater": self._updater}
