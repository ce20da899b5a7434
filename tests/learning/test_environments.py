"""Does it learn? Each check runs the installed command, and prints its figures beside a random policy's."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.runs import trainstats

pytestmark = pytest.mark.slow


def causerie(*arguments):
    command = [Path(sys.executable).with_name("causerie"), *map(str, arguments), "--loglevel", "warn"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def scratch(tmp_path):
    return Scratch(tmp_path)


class Scratch:
    def __init__(self, folder):
        self.folder = folder

    def train(self, name, task, *flags):
        causerie("train_model", "-t", task, "-mf", self.folder / name, "-vp", -1, *flags)
        run = trainstats(self.folder / name)
        print(f"\n{name}: {run['total_exs']} frames, {run['train_steps']} steps, {run['train_time']:.0f} s")
        return self.folder / name

    def test(self, task, *flags, episodes=500):
        path = self.folder / "report.json"
        causerie("eval_model", "-t", task, "-dt", "test", "-ne", episodes, "-rf", path, *flags)
        report = json.loads(path.read_text())["report"]
        shown = {key: round(report[key], 3) for key in ("return", "success", "spl", "success_l5") if key in report}
        print(task, *(getattr(flag, "name", flag) for flag in flags), shown, flush=True)
        return report

    def beside_random(self, task, model, episodes=500):
        self.test(task, "-m", "random_policy", episodes=episodes)
        return self.test(task, "-mf", model, episodes=episodes)


@pytest.mark.parametrize("seed", range(3))
def test_reinforce_solves_cartpole(scratch, seed):
    flags = ["--algorithm", "reinforce", "-ttim", 150, "-vcut", 500, "--seed", seed]
    model = scratch.train("reinforce", "gym:CartPole-v1", *flags)
    assert scratch.beside_random("gym:CartPole-v1", model, 100)["return"] >= 475


# The first two levels are Gymnasium's. Pendulum has none, and about -150 is the best that can be had.
@pytest.mark.parametrize(("name", "solved"), [("CartPole-v1", 475), ("Acrobot-v1", -100), ("Pendulum-v1", -200)])
def test_ppo_solves_classic_control(scratch, name, solved):
    model = scratch.train("ppo", f"gym:{name}", "-eps", 3)
    assert scratch.beside_random(f"gym:{name}", model, 100)["return"] >= solved


def test_a2c_crosses_an_empty_room(scratch):
    task = "gym:MiniGrid-Empty-5x5-v0"
    assert scratch.beside_random(task, scratch.train("a2c", task, "--algorithm", "a2c", "-eps", 0.5))["return"] >= 0.9


def test_ppo_follows_instructions(scratch):
    task = "gym:BabyAI-GoToLocalS5N2-v0"
    assert scratch.beside_random(task, scratch.train("ppo", task, "-eps", 1.5))["success"] >= 0.85


def test_cloning_follows_instructions(scratch):
    task, demonstrations = "gym:BabyAI-GoToRedBallGrey-v0", scratch.folder / "demos.jsonl"
    causerie("eval_model", "-m", "babyai_bot", "-t", task, "-dt", "train", "-ne", 5000, "--world-logs", demonstrations)
    assert scratch.beside_random(task, scratch.train("cloning", demonstrations, "-ttim", 300))["success"] >= 0.85


def test_a3c_navigates_and_savn_goes_on_from_there(scratch):
    plain = scratch.train("a3c", "objectnav", "--algorithm", "a3c", "-ttim", 600)
    report = scratch.beside_random("objectnav", plain)
    assert (report["success"] >= 0.6, report["spl"] >= 0.4, report["success_l5"] >= 0.25) == (True, True, True)
    task = "objectnav:8x8"
    before = scratch.beside_random(task, plain)
    adapting = scratch.train("savn", task, "--algorithm", "savn", "--adapt-every", 3, "-im", plain, "-ttim", 600)
    after, _ = (scratch.test(task, "-mf", adapting, "--adapt", adapt) for adapt in ("true", "false"))
    assert after["success"] >= before["success"] - 0.05
