"""A teacher's running marks for each of its tasks."""

from collections.abc import Mapping, Sequence

import numpy as np

from causerie.core.batch import Batch, Column, Replies
from causerie.core.metrics import Metric, MetricBag, Report, Sum, aggregate, as_metric
from causerie.core.stateful import State
from causerie.scoring.scorer import Scorer
from causerie.teachers.task import MarkingOptions

# Columns wait unread, and so on their device, for at most this many batches.
_MOST_UNREAD = 256


class Markbook:
    def __init__(self, tasks: Sequence[str], options: MarkingOptions) -> None:
        self._tasks = tasks
        self._micro = options.aggregate_micro
        self._scorer = Scorer(options.metrics)
        self._bags = [MetricBag() for _ in tasks]
        self._unread: list[tuple[np.ndarray, Mapping[str, Column]]] = []

    def mark(self, batch: Batch, replies: Replies, labelled: Sequence[bool]) -> list[dict[str, Metric]]:
        """Enter a batch's marks, and give each row's own, apart from those that the agent brought."""
        marks: list[dict[str, Metric]] = []
        for index, (row, reply) in enumerate(zip(batch.rows, replies.fields, strict=True)):
            own: dict[str, Metric] = {"exs": Sum(1)} if labelled[index] else {}
            if reply and labelled[index]:
                own |= self._scorer.score(reply, batch.messages[index].answers)
            brought = {name: as_metric(value) for name, value in reply.get("metrics", {}).items()}
            for name, metric in (brought | own).items():
                self._bags[row.task].add(name, metric)
            marks.append(own)
        self._unread.append((np.array([row.task for row in batch.rows]), replies.columns))
        if len(self._unread) >= _MOST_UNREAD:
            self._read_columns()
        return marks

    def report(self) -> Report:
        self._read_columns()
        return aggregate(dict(zip(self._tasks, self._bags, strict=True)), micro=self._micro)

    def clear(self) -> None:
        self._bags = [MetricBag() for _ in self._tasks]
        self._unread.clear()

    def state_dict(self) -> State:
        self._read_columns()
        return {task: bag.state_dict() for task, bag in zip(self._tasks, self._bags, strict=True)}

    def load_state_dict(self, state: State) -> None:
        for task, bag in zip(self._tasks, self._bags, strict=True):
            bag.load_state_dict(state[task])

    def _read_columns(self) -> None:
        """Batch by batch, so that the sums do not depend on when they are read."""
        for tasks, columns in self._unread:
            for name, (totals, counts, kind) in columns.items():
                sums = [np.bincount(tasks, part.tolist(), len(self._bags)).tolist() for part in (totals, counts)]
                for bag, total, count in zip(self._bags, *sums, strict=True):
                    bag.add(name, kind(total, count))
        self._unread.clear()
