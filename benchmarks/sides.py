"""Running a command of either side in a process of its own."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

# What causerie does for itself with mallopt.
TUNED_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Finished(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


class Training(NamedTuple):
    curve: list[tuple[float, float]]
    """At each validation: seconds of training so far, without validations, and perplexity."""
    examples_per_second: float
    """Up to the first validation, start-up of the kernels included."""
    context_tokens: float
    label_tokens: float
    """Both by the example, after truncation."""
    peak_megabytes: float


@dataclass(frozen=True)
class Side:
    package: str
    python: str
    scratch: Path
    environment: dict[str, str] = field(default_factory=dict)

    def command(self, *arguments: object) -> Finished:
        return self.run("-m", self.package, *arguments)

    def run(self, *arguments: object) -> Finished:
        folders = {"PARLAI_DATAPATH": str(self.scratch / "parlai"), "CAUSERIE_CACHE": str(self.scratch / "cache")}
        log = self.scratch / "last.log"
        started = time.perf_counter()
        with open(log, "w") as output:
            process = subprocess.Popen(
                [self.python, *map(str, arguments)],
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self.scratch,
                env=os.environ | folders | self.environment,
            )
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, arguments))} failed:\n{log.read_text()[-2000:]}")
        return Finished(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), log.read_text())

    def train(self, model_file: Path, *flags: object) -> Training:
        for stale in model_file.parent.glob(f"{model_file.name}*"):
            stale.unlink()
        finished = self.command("train_model", "-mf", model_file, *flags)
        statistics = json.loads(Path(f"{model_file}.trainstats").read_text())
        logs = {report["train_steps"]: report for report in statistics["train_reports"]}
        curve, validating = [], 0.0
        for validation in statistics["valid_reports"]:
            # Both sides log just before they validate, and stamp the validation just after.
            if before := logs.get(validation["train_steps"]):
                curve.append((before["train_time"] - validating, validation["ppl"]))
                validating += validation["train_time"] - before["train_time"]
        first = [log for step, log in logs.items() if step <= statistics["valid_reports"][0]["train_steps"]]
        examples = sum(log["exs"] for log in first)
        context, label = (
            sum(log["exs"] * (log[f"{kind}len"] - log[f"{kind}trunclen"]) for log in first) / examples for kind in "cl"
        )
        return Training(curve, examples / curve[0][0], context, label, finished.peak_megabytes)
