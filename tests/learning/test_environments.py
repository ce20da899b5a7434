import pytest

pytestmark = pytest.mark.slow

GENTLY = ["-lr", 1e-4, "--entropy-weight", 0.005, "--reward-scale", 0.2, "--discount", 0.95, "--gae-lambda", 0.8]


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
    task = "gym:BabyAI-GoToRedBallGrey-v0"
    model = scratch.train("cloning", scratch.demonstrations(task, 5000), "-ttim", 300)
    assert scratch.beside_random(task, model)["success"] >= 0.85


def test_a3c_alone_finds_an_object(scratch):
    model = scratch.train("a3c", "objectnav", "--algorithm", "a3c", "-ttim", 450, "-veps", 0.2, "--episodes", 200)
    assert scratch.beside_random("objectnav", model)["success"] >= 0.4


def test_a3c_improves_a_clone_and_savn_goes_on_from_there(scratch):
    paths = scratch.demonstrations("objectnav", 4000, expert="objectnav_oracle")
    clone = scratch.train("cloning", paths, "-ttim", 90, "-bs", 100, "--episodes", 200)
    plain = scratch.train("a3c", "objectnav", "--algorithm", "a3c", "-im", clone, "-ttim", 480, *GENTLY)
    report = scratch.beside_random("objectnav", plain)
    assert (report["success"] >= 0.6, report["spl"] >= 0.4, report["success_l5"] >= 0.25) == (True, True, True)
    assert report["success"] > scratch.test("objectnav", "-mf", clone)["success"]
    task = "objectnav:8x8"
    before = scratch.beside_random(task, plain)
    flags = ["--algorithm", "savn", "--adapt-every", 3, "-im", plain, "-ttim", 600, *GENTLY]
    adapting = scratch.train("savn", task, *flags)
    after, _ = (scratch.test(task, "-mf", adapting, "--adapt", adapt) for adapt in ("true", "false"))
    assert after["success"] >= before["success"] - 0.05
