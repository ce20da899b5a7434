import math
from typing import get_args

import pytest
import torch
from torch import nn

from causerie.core.errors import UserError
from causerie.runtime.device import Placement
from causerie.runtime.options import OptimizerName, OptimizerOptions
from causerie.runtime.state_file import read_state, write_state
from causerie.runtime.updater import Diverged, Updater
from tests.support.scripted import resolved


class Fit:
    def __init__(self, half=None, **flags):
        torch.manual_seed(0)
        self.network, self.inputs = torch.nn.Linear(4, 3), torch.randn(16, 4)
        self.updater = Updater(
            self.network, resolved(OptimizerOptions(), **flags), Placement(torch.device("cpu"), half)
        )

    def loss(self):
        return self.network(self.inputs).square().mean()

    def train(self, steps, scale=1.0):
        for _ in range(steps):
            self.updater.backward(self.loss() * scale)
            self.updater.step(None)
        return self

    def resume(self, other, path):
        write_state(path, {"network": other.network.state_dict(), "updater": other.updater.state_dict()})
        state = read_state(path)
        self.network.load_state_dict(state["network"])
        self.updater.load_state_dict(state["updater"])
        return self

    def weights(self):
        return torch.nn.utils.parameters_to_vector(self.network.parameters()).detach()


@pytest.mark.parametrize(
    "flags",
    [{"optimizer": name} for name in get_args(OptimizerName)]
    + [{"optimizer": name, "momentum": 0.5, "weight_decay": 0.01} for name in ("sgd", "rmsprop")],
    ids=str,
)
def test_every_optimiser_learns_and_resumes_exactly(flags, tmp_path):
    flags = {**flags, "warmup_updates": 4, "lr_scheduler": "invsqrt"}
    whole = Fit(**flags).train(10)
    resumed = Fit(**flags).resume(Fit(**flags).train(3), tmp_path / "state").train(7)
    assert whole.loss() < Fit().loss()
    assert torch.equal(whole.weights(), resumed.weights())
    assert whole.updater.report() == resumed.updater.report()


@pytest.mark.parametrize("after", [{"optimizer": "adam"}, {"optimizer": "rmsprop", "momentum": 0.5}])
def test_another_optimiser_can_take_over(after, tmp_path, caplog):
    first = Fit(optimizer="rmsprop").train(2)
    assert Fit(**after).resume(first, tmp_path / "state").train(2).loss() < first.loss()
    assert "start afresh" in caplog.text


@pytest.mark.parametrize(("clip", "length"), [(0.01, 0.01), (-1, None)])
def test_clipping_bounds_the_step_and_the_report_gives_the_norm_before_it(clip, length):
    fit = Fit(optimizer="sgd", lr=1, clip=clip).train(1)
    report = fit.updater.report()
    assert (fit.weights() - Fit().weights()).norm().item() == pytest.approx(length or report["gnorm"], rel=1e-3)
    assert report["gnorm"] > 0.1 and report.get("clip") == (1 if length else None)


@pytest.mark.parametrize("scale", [math.nan, math.inf])
def test_a_gradient_that_is_not_finite_never_reaches_the_weights(scale):
    fit = Fit()
    with pytest.raises(Diverged, match="update 1"):
        fit.train(1, scale)
    assert torch.equal(fit.weights(), Fit().weights())


def test_weights_that_are_not_finite_are_never_saved():
    fit = Fit()
    fit.network.bias.data[1] = math.nan
    with pytest.raises(Diverged):
        fit.updater.state_dict()


def test_loss_scaling_skips_an_overflow_and_resumes_with_its_scale(tmp_path):
    fit = Fit(torch.float16).train(1, math.inf)
    assert torch.equal(fit.weights(), Fit().weights())
    assert Fit(torch.float16).resume(fit, tmp_path / "state").updater.state_dict()["scaler"]["scale"] == 2**15
    with pytest.raises(Diverged):
        fit.train(20, math.nan)


def test_a_head_has_its_own_rate_and_vectors_can_be_spared_the_decay():
    network = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1, bias=False))
    for parameter in network.parameters():
        nn.init.ones_(parameter)
    options = OptimizerOptions(
        optimizer="sgd", learning_rate=0.1, head_learning_rate=0.01, weight_decay=1, decay_vectors=False
    )
    updater = Updater(network, options, Placement(torch.device("cpu")), head=[network[1].weight])
    updater.backward(0 * network(torch.ones(1)).sum())
    updater.step(None)
    assert [parameter.item() for parameter in network.parameters()] == pytest.approx([0.9, 1, 0.99])
    with pytest.raises(UserError, match="no head"):
        Updater(network, options, Placement(torch.device("cpu")))
