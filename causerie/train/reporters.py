"""Reporters watch a run and change nothing."""

import logging
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from causerie.core.errors import UserError, did_you_mean
from causerie.core.flag import normalise
from causerie.core.metrics import Report
from causerie.scoring.definitions import DEFINITIONS, definitions_for
from causerie.train.options import Limits, TensorBoardOptions
from causerie.train.triggers import Counters, seconds_left, share_done
from causerie.worlds.display import format_pairs, format_report

log = logging.getLogger(__name__)

_BRIEF = ("loss", "ppl", "token_acc", "accuracy", "f1", "hits@1", "return", "success", "spl", "alignment", "lr", "exps")


class Reporter:
    def step(self, counters: Counters) -> None:
        """After every parley."""

    def training(self, counters: Counters, report: Report) -> None:
        """With the training metrics since the last time."""

    def evaluation(self, split: str, counters: Counters, report: Report) -> None:
        """After each validation."""

    def close(self) -> None:
        pass


class LineReporter(Reporter):
    """Plain lines, for a log file."""

    def __init__(self, limits: Limits, *, micro: bool) -> None:
        self._limits = limits
        self._micro = micro

    def training(self, counters: Counters, report: Report) -> None:
        left = seconds_left(self._limits, counters)
        position = f"time:{counters.seconds:.0f}s total_exs:{counters.examples} total_steps:{counters.steps}"
        position += f" epochs:{counters.epochs:.2f}" + ("" if left is None else f" time_left:{left:.0f}s")
        # Of each task's own figures only its loss and share are shown; .trainstats has the rest.
        shown = {
            key: value
            for key, value in report.items()
            if "/" not in key or key.endswith(("/loss", "/share")) or key.startswith(("p_", "pool_"))
        }
        log.info("%s | %s", position, format_pairs(shown))

    def evaluation(self, split: str, counters: Counters, report: Report) -> None:
        log.info("%s at step %d:\n%s", split, counters.steps, format_report(report, micro=self._micro))


class BarReporter(Reporter):
    """A live progress bar, for a terminal."""

    def __init__(self, limits: Limits) -> None:
        from rich.progress import BarColumn, Progress, TextColumn

        self._limits = limits
        self._figures = ""
        self._bar = Progress(BarColumn(20), TextColumn("{task.description}", markup=False), refresh_per_second=4)
        self._task = self._bar.add_task("", total=None if share_done(limits, Counters()) is None else 1)

    def step(self, counters: Counters) -> None:
        left = seconds_left(self._limits, counters)
        time = _clock(counters.seconds) + ("" if left is None else f", {_clock(left)} left")
        text = f"step {counters.steps}  epoch {counters.epochs:.2f}  {time}  {self._figures}"
        self._bar.update(self._task, description=text, completed=share_done(self._limits, counters))
        self._bar.start()

    def training(self, counters: Counters, report: Report) -> None:
        self._figures = format_pairs(
            {name: report[name] for name in ("loss", "accuracy", "return", "success", "exps", "fps") if name in report},
            " ",
        )
        self.step(counters)

    def evaluation(self, split: str, counters: Counters, report: Report) -> None:
        brief = {key: value for key, value in report.items() if key in _BRIEF or key.endswith(("/ppl", "/share"))}
        log.info("%s at step %d: %s", split, counters.steps, format_pairs(brief))

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def console_reporter(limits: Limits, *, micro: bool) -> Reporter:
    live = sys.stdout.isatty() and log.isEnabledFor(logging.INFO)
    return BarReporter(limits) if live else LineReporter(limits, micro=micro)


class TensorBoardReporter(Reporter):
    """Writes `metric/split` against the number of updates."""

    def __init__(
        self, options: TensorBoardOptions, run_options: Mapping[str, Any], first_step: int | None = None
    ) -> None:
        """Points from `first_step` on, which a killed run may have left, are dropped."""
        from torch.utils.tensorboard import SummaryWriter

        for name in options.metrics:
            if not definitions_for([name]):
                log.warning("--tensorboard-metrics: %s is no standard metric.%s", name, did_you_mean(name, DEFINITIONS))
        self._kept = options.metrics
        self._writer = SummaryWriter(str(_tensorboard_folder(options, run_options)), purge_step=first_step)

    def training(self, counters: Counters, report: Report) -> None:
        self.evaluation("train", counters, report)

    def evaluation(self, split: str, counters: Counters, report: Report) -> None:
        self.write(split, counters.steps, report)
        self._writer.flush()

    def write(self, source: str, steps: int, report: Report) -> None:
        for key, value in report.items():
            if not self._kept or key in self._kept or key.rpartition("/")[2] in self._kept:
                self._writer.add_scalar(f"{key}/{source}", value, steps)

    def close(self) -> None:
        self._writer.close()


def _tensorboard_folder(options: TensorBoardOptions, run_options: Mapping[str, Any]) -> Path:
    if not options.folder and not run_options["model_file"]:
        raise UserError("--tensorboard-log needs a place to write. Give --model-file or --tensorboard-logdir.")
    parts = []
    for tag in map(normalise, options.tags):
        if tag not in run_options:
            raise UserError(f"--tensorboard-tag: there is no option {tag}.{did_you_mean(tag, run_options)}")
        parts.append(f"{tag}={run_options[tag]}")
    name = re.sub(r"[^\w=.,-]+", "_", ",".join(filter(None, [*parts, options.comment])))
    return Path(options.folder or f"{run_options['model_file']}.tensorboard") / name


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
