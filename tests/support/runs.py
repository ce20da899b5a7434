"""Looking at what a real training run left, and breaking in on one."""

import contextlib
import json
from pathlib import Path

import pytest

from causerie.runtime.model_file import read_model
from tests.support.tiny import TINY_MODELS

_TIMINGS = ("train_time", "exps", "ltps", "ctps", "tps", "ups", "fps")


class Killed(BaseException):
    """Nothing in the product may catch it."""


def quick_options(task, model="seq2seq", **options):
    return {**task, **TINY_MODELS[model], "batchsize": 4, "skip_generation": True, **options}


def trainstats(model_file):
    return json.loads(Path(f"{model_file}.trainstats").read_text())


def untimed(report):
    return {key: value for key, value in report.items() if key not in _TIMINGS}


def weights(path):
    return {name: tensor.numpy().tobytes() for name, tensor in read_model(Path(path)).agent["network"].items()}


def checkpoint_step(model_file):
    return read_model(Path(f"{model_file}.checkpoint")).run["counters"]["steps"]


def outcome(model_file):
    """All that an interruption must leave unchanged."""
    statistics = trainstats(model_file)
    return {
        "history": [untimed(report) for report in statistics["valid_reports"]],
        "final": untimed(statistics["final_test_report"]),
        "counters": [statistics[key] for key in ("parleys", "total_exs", "total_epochs", "impatience", "best_valid")],
        "last weights": hash(tuple(weights(f"{model_file}.checkpoint").values())),
        "best model": hash(Path(model_file).read_bytes()),
    }


@contextlib.contextmanager
def before_call(owner, name, number, action):
    """Do `action` just before that call of `owner.name`, counting from 1. Gives the arguments of all calls."""
    original, calls = getattr(owner, name), []

    def counted(*arguments, **keywords):
        calls.append(arguments)
        if len(calls) == number:
            action()
        return original(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, counted)
        yield calls


def die():
    raise Killed
