import logging

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from causerie.core.errors import UserError
from causerie.train.options import Limits, TensorBoardOptions
from causerie.train.reporters import LineReporter, TensorBoardReporter
from causerie.train.triggers import Counters, seconds_left
from tests.support.scripted import ScriptedRun, resolved


@pytest.mark.parametrize(
    ("limits", "left"),
    [
        ({}, None),
        ({"ttim": 25}, 15),
        ({"ttim": 5}, 0),
        ({"eps": 2}, 30),
        ({"tstep": 1000}, 90),
        ({"ttim": 25, "eps": 2, "tstep": 1000}, 15),
        ({"ttim": 500, "eps": 2, "tstep": 1000}, 30),
    ],
)
def test_trap_1_the_time_left_is_the_least_of_all_estimates(limits, left):
    now = Counters(steps=100, epochs=0.5, seconds=10)
    assert seconds_left(resolved(Limits(), **limits), now) == pytest.approx(left)


def test_a_log_line_gives_the_position_and_the_time_left(caplog):
    caplog.set_level(logging.INFO)
    ScriptedRun(tstep=10, lstep=4, reporters=[LineReporter(resolved(Limits(), tstep=10), micro=False)]).run()
    assert "time:4s total_exs:8 total_steps:4 epochs:0.40 time_left:6s | exs:8" in caplog.text


def read_back(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_trap_22_training_and_validation_share_the_step_axis(tmp_path):
    options = resolved(TensorBoardOptions(), tblog=True, tbmetrics="exs,accuracy", tbtag="lr", tbcomment="a/b")
    reporter = TensorBoardReporter(options, {"model_file": tmp_path / "model", "lr": 0.5})
    ScriptedRun({3: 0.25, 6: 0.5}, tstep=6, vstep=3, validation_seconds=50, reporters=[reporter]).run()
    reporter.close()
    assert read_back(tmp_path / "model.tensorboard" / "lr=0.5,a_b") == {
        "exs/train": [(3, 6), (6, 6)],
        "accuracy/valid": [(3, 0.25), (6, 0.5)],
    }


@pytest.mark.parametrize(
    ("flags", "model_file", "message"), [({}, None, "--tensorboard-logdir"), ({"tbtag": "nope"}, "m", "no option nope")]
)
def test_tensorboard_mistakes_are_refused(flags, model_file, message):
    with pytest.raises(UserError, match=message):
        TensorBoardReporter(resolved(TensorBoardOptions(), tblog=True, **flags), {"model_file": model_file})
