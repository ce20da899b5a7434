"""Examples, tokens and updates by the batch and by the second."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator

from causerie.core.batch import Replies
from causerie.core.metrics import Report
from causerie.core.stateful import State


class Throughput:
    """Only time inside `timing` counts, so validation and saving do not slow the training figures."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._sums["seconds"] += time.perf_counter() - started

    def count_batch(self, replies: Replies) -> None:
        self.count_frames(replies.frames)
        self._sums["batches"] += 1
        self._sums["examples"] += len(replies.fields)
        self._sums["ct"] += replies.context_tokens
        self._sums["lt"] += replies.label_tokens
        self._sums["t"] += replies.context_tokens + replies.label_tokens

    def count_frames(self, frames: int) -> None:
        self._sums["frames"] += frames

    def count_update(self) -> None:
        self._sums["updates"] += 1

    def report(self) -> Report:
        sums = self._sums
        report = {"fps": sums["frames"] / sums["seconds"]} if sums["frames"] and sums["seconds"] else {}
        # Agents without tokens keep reports that are free of timings, and so the same on every run.
        if not sums["t"] or not sums["seconds"]:
            return report
        report["exps"] = sums["examples"] / sums["seconds"]
        for tokens in ("lt", "ct", "t"):
            report[f"{tokens}pb"] = sums[tokens] / sums["batches"]
            report[f"{tokens}ps"] = sums[tokens] / sums["seconds"]
        if sums["updates"]:
            report["ups"] = sums["updates"] / sums["seconds"]
        return report

    def clear(self) -> None:
        self._sums.clear()

    def state_dict(self) -> State:
        return dict(self._sums)

    def load_state_dict(self, state: State) -> None:
        self._sums.clear()
        self._sums.update(state)
