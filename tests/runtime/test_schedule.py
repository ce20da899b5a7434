import pytest
import torch

from causerie.runtime.options import ScheduleOptions
from causerie.runtime.schedule import Schedule
from tests.support.scripted import resolved


def schedule_of(name, **flags):
    return Schedule(resolved(ScheduleOptions(), lr_scheduler=name, **flags))


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("none", {}, [1, 1, 1, 1]),
        ("none", {"warmup_updates": 4, "warmup_rate": 0.2}, [0.2, 0.4, 0.6, 0.8, 1, 1]),
        ("linear", {}, [1, 0.75, 0.5, 0.25]),
        ("linear", {"warmup_share": 0.5, "warmup_rate": 0}, [0, 0.5, 1, 0.5]),
        ("linear", {"warmup_updates": 2, "warmup_rate": 0}, [0, 0.5, 1, 0.75, 0.5, 0.25]),
        ("cosine", {}, [1, 0.8660, 0.5]),
        ("invsqrt", {"warmup_updates": 2, "warmup_rate": 0}, [0, 0.5, 1, 0.8165, 0.7071, 0.6325]),
        ("invsqrt", {"invsqrt_lr_decay_gamma": 1}, [1, 0.7071, 0.5774, 0.5]),
    ],
)
def test_curves(name, flags, expected):
    schedule = schedule_of(name, **flags)
    factors = [schedule.factor(step, step / len(expected)) for step in range(len(expected))]
    assert factors == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("patience", [0, 1, 3])
def test_the_plateau_schedule_agrees_with_torchs_and_survives_restores(patience):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=patience)
    state = schedule_of("reduceonplateau").state_dict()
    for loss in [5, 4, 4, 3.9999, 4.5, 6, 3, 3, 3, 3, 3, 3, 2, 7]:
        ours = schedule_of("reduceonplateau", lr_scheduler_patience=patience)
        ours.load_state_dict(state)
        ours.observe_validation(1, loss)
        theirs.step(loss)
        assert ours.factor(1, None) == optimizer.param_groups[0]["lr"]
        state = ours.state_dict()


def test_fixed_lowers_the_rate_every_so_many_validations_after_the_warm_up():
    schedule, factors = schedule_of("fixed", lr_scheduler_patience=2, warmup_updates=3), []
    for updates in range(1, 7):
        schedule.observe_validation(updates, 1 / updates)
        factors.append(schedule.factor(9, None))
    assert factors == [1, 1, 1, 0.5, 0.5, 0.25]


def test_a_later_end_never_lifts_the_rate_above_its_peak():
    schedule = schedule_of("linear", warmup_updates=5)
    schedule.factor(5, 0.5)
    assert schedule.factor(10, 0.01) == 1
