"""A teacher asks, an agent answers, and the teacher marks the answer. No gradient is involved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from causerie.agents.agent import Agent, check_replies
from causerie.core.batch import Batch, Replies, Row
from causerie.core.message import Message
from causerie.core.metrics import Metric, Report
from causerie.core.stateful import State, Stateful, load_parts, save_parts
from causerie.teachers.teacher import Teacher
from causerie.worlds.display import format_exchange
from causerie.worlds.throughput import Throughput
from causerie.worlds.transcript import Exchange
from causerie.worlds.world import Progress, World


class ExchangeWorld(World):
    """Also the training world of agents that learn, in their own way, from the `labels` that they observe."""

    def __init__(self, teacher: Teacher, agent: Agent) -> None:
        self.teacher = teacher
        self.agent = agent
        self._throughput = Throughput()
        self._last: tuple[Batch, Replies, Sequence[dict[str, Metric]]] | None = None

    @property
    def epoch_size(self) -> int:
        return self.teacher.epoch_size

    def parley(self) -> Progress:
        with self._throughput.timing():
            batch = self._next_batch()
            if batch is None:
                return Progress()
            self._mark(batch, self.agent.batch_act(batch))
        return Progress(examples=len(batch), batches=1, updates=1)

    def marked(self) -> Iterator[tuple[Row, Message, Message, dict[str, Metric]]]:
        """The last batch, row by row: what was asked, the reply, and all its metrics."""
        if self._last is not None:
            batch, replies, marks = self._last
            for row, message, reply, own in zip(batch.rows, batch.messages, replies.messages, marks, strict=True):
                yield row, message, reply, reply.get("metrics", {}) | own

    def exchanges(self) -> Iterator[Exchange]:
        for row, message, reply, marks in self.marked():
            metrics = {name: metric.value() for name, metric in marks.items()}
            task = self.teacher.corpora[row.task].name
            yield Exchange(task, row.number, message, reply.replace(metrics=metrics or None))

    def describe(self) -> dict[str, Any]:
        return self.teacher.describe()

    def display(self) -> str:
        return "".join(format_exchange(last.message, last.reply) for last in list(self.exchanges())[-1:])

    def report(self) -> Report:
        return self.teacher.report() | self._throughput.report()

    def reset_metrics(self) -> None:
        self.teacher.reset_metrics()
        self._throughput.clear()

    def receive_metrics(self, report: Report) -> None:
        self.agent.receive_metrics(report)
        self.teacher.receive_metrics(report)

    def state_dict(self) -> State:
        return save_parts(self._parts())

    def load_state_dict(self, state: State) -> None:
        load_parts(self._parts(), state)

    def _parts(self) -> dict[str, Stateful]:
        return {"teacher": self.teacher, "throughput": self._throughput}

    def _next_batch(self) -> Batch | None:
        return self.teacher.next_batch()

    def _mark(self, batch: Batch, replies: Replies) -> None:
        check_replies(self.agent, batch, replies)
        self._last = (batch, replies, self.teacher.batch_observe(batch, replies))
        self._throughput.count_batch(replies)


class EvaluationWorld(ExchangeWorld):
    """One pass over a teacher's examples."""

    def __init__(self, teacher: Teacher, agent: Agent, *, wants_text: bool = True) -> None:
        super().__init__(teacher, agent)
        self.wants_text = wants_text

    def evaluate(self, *watchers: "Watcher") -> Report:
        """Start from the first example and go to the last. `watchers` are called after each batch."""
        self.teacher.reset()
        self.reset_metrics()
        self.agent.reset()
        try:
            while (progress := self.parley()).examples:
                for watch in watchers:
                    watch(self, progress)
        finally:
            self.agent.reset()
        return self.report()

    def _next_batch(self) -> Batch | None:
        batch = self.teacher.next_batch()
        return batch and replace(batch, training=False, wants_text=self.wants_text)


Watcher = Callable[[EvaluationWorld, Progress], None]
