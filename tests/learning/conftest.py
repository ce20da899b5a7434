"""Does it learn? Each check runs the installed command, and prints its figures beside a baseline's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.runs import trainstats

_SHOWN = ("return", "success", "spl", "accuracy", "alignment", "boundary_f1", "action_accuracy", "equal_", "bleu")


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)


class Scratch:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments):
        command = [Path(sys.executable).with_name("causerie"), *map(str, arguments), "--loglevel", "warn"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=Path(__file__).parents[2])

    def train(self, name, task, *flags):
        self.run("train_model", "-t", task, "-mf", self.folder / name, *flags)
        run = trainstats(self.folder / name)
        print(f"\n{name}: {run['total_exs']} examples, {run['train_steps']} steps, {run['train_time']:.0f} s")
        return self.folder / name

    def test(self, task, *flags, examples=500):
        path = self.folder / "report.json"
        self.run("eval_model", "-t", task, "-dt", "test", "-ne", examples, "-rf", path, *flags)
        report = json.loads(path.read_text())["report"]
        shown = {key: round(value, 3) for key, value in report.items() if key.startswith(_SHOWN)}
        print(*(getattr(each, "name", each) for each in (task, *flags)), shown, flush=True)
        return report

    def beside_random(self, task, model, examples=500):
        self.test(task, "-m", "random_policy", examples=examples)
        return self.test(task, "-mf", model, examples=examples)

    def demonstrations(self, task, count, expert="babyai_bot"):
        path = self.folder / "demos.jsonl"
        self.run("eval_model", "-m", expert, "-t", task, "-dt", "train", "-ne", count, "--world-logs", path)
        return path
