"""The files of one run: its best model, its checkpoints and their readable copies."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from causerie.core.errors import UserError
from causerie.core.metrics import Report
from causerie.core.stateful import State
from causerie.runtime.files import beside, prepare_output, write_json, write_text
from causerie.runtime.model_file import SavedModel, read_model, write_model
from causerie.runtime.state_file import DamagedFile
from causerie.train.patience import Criterion
from causerie.train.triggers import Counters

log = logging.getLogger(__name__)

CHECKPOINT = ".checkpoint"
PREVIOUS_CHECKPOINT = ".checkpoint.previous"


@contextlib.contextmanager
def exclusive_use(model_file: str) -> Iterator[None]:
    """The system lets go of the lock when the process ends, however it ends."""
    lock = FileLock(beside(prepare_output(model_file, "--model-file"), ".lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(
            f"--model-file {model_file} is in use by another run. Stop it, or choose another file."
        ) from None
    try:
        yield
    finally:
        lock.release()


def latest_checkpoint(model_file: Path) -> tuple[Path, SavedModel] | None:
    """The newest checkpoint that is whole."""
    damaged: list[tuple[Path, DamagedFile]] = []
    found = None
    for path in (beside(model_file, CHECKPOINT), beside(model_file, PREVIOUS_CHECKPOINT)):
        try:
            if found is None and path.exists():
                found = path, read_model(path)
        except DamagedFile as error:
            damaged.append((path, error))
    if damaged and not found and not model_file.exists():
        raise UserError(f"{damaged[0][1]} There is nothing older to resume from. Remove it to start afresh.")
    for path, fault in damaged:
        log.warning("%s Falling back on %s.", fault, found[0] if found else model_file)
        # Out of the way, or the next save would keep it in place of the good one.
        path.replace(beside(path, ".damaged"))
    return found


class RunFiles:
    def __init__(
        self,
        model_file: Path,
        criterion: Criterion,
        snapshot: Callable[[], SavedModel],
        run_options: Mapping[str, Any],
        write_beside: Callable[[Path], None] = lambda path: None,
    ) -> None:
        """`snapshot` gives the agent as it is now; `run_options` are those that a resumed run inherits.

        `write_beside` is told of each model file and checkpoint just before it is written.
        """
        self.model_file = model_file
        self.best_score: float | None = None
        """What the model file itself says that it scored, under this run's criterion."""
        self._criterion = criterion
        self._snapshot = snapshot
        self._write_beside = write_beside
        self._run_options = dict(run_options)
        self._holds_other_best = False
        self._read_best_score()

    def write_checkpoint(self, run: State) -> None:
        self._write_beside(beside(self.model_file, CHECKPOINT))
        saved = replace(self._snapshot(), options=self._run_options, run=run)
        write_model(
            beside(self.model_file, CHECKPOINT), saved, keep_old_as=beside(self.model_file, PREVIOUS_CHECKPOINT)
        )

    def publish(self, counters: Counters, score: float | None) -> None:
        """Make the agent as it is now the model file. Its bytes do not depend on the time or the path."""
        record = {"counters": asdict(replace(counters, seconds=0)), "criterion": vars(self._criterion), "score": score}
        keep = beside(self.model_file, ".earlier_best") if self._holds_other_best else None
        self._write_beside(self.model_file)
        write_model(self.model_file, replace(self._snapshot(), record=record), keep_old_as=keep)
        if keep:
            log.warning("The model that was best by another metric or other data is kept as %s.", keep)
        self.best_score, self._holds_other_best = score, False

    def write_copies(self, statistics: Mapping[str, Any]) -> None:
        """Nothing reads these back in order to resume, so a kill between two of them does no harm."""
        options = {key: value for key, value in self._run_options.items() if key != "datapath"}
        for prefix in (self.model_file, beside(self.model_file, CHECKPOINT)):
            write_json(beside(prefix, ".opt"), options)
            write_json(beside(prefix, ".trainstats"), statistics)
        best_valid = beside(self.model_file, ".best_valid")
        if self.best_score is None:
            best_valid.unlink(missing_ok=True)
        else:
            write_text(best_valid, f"{self.best_score}\n")

    def append_report(self, ending: str, heading: str, report: Report) -> None:
        path = beside(self.model_file, ending)
        earlier = path.read_text(encoding="utf-8") if path.exists() else ""
        write_text(path, f"{earlier}{heading}:\n{json.dumps(report)}\n")

    def _read_best_score(self) -> None:
        try:
            record = read_model(self.model_file).record if self.model_file.exists() else None
        except DamagedFile as error:
            log.warning("%s The next validation will replace it.", error)
            return
        if record and record["score"] is not None:
            self._holds_other_best = record["criterion"] != vars(self._criterion)
            self.best_score = None if self._holds_other_best else record["score"]
