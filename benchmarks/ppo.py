"""python -m benchmarks.ppo: frames a second of `--algorithm ppo` beside Stable-Baselines3's, if that is installed."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.report import spread
from benchmarks.sides import Side

FRAMES_IN_A_ROLLOUT = 8 * 128


def ours(side: Side, name: str, rollouts: int) -> float:
    """By the loop's clock, up to the end of the last rollout."""
    for stale in side.scratch.glob("model*"):
        stale.unlink()
    flags = ["-tstep", rollouts, "-veps", -1, "--episodes", 1, "--device", "cpu", "-mf", side.scratch / "model"]
    side.command("train_model", "-t", f"gym:{name}", *flags)
    last = json.loads((side.scratch / "model.trainstats").read_text())["train_reports"][-1]
    return last["total_exs"] / last["train_time"]


def theirs(side: Side, name: str, rollouts: int) -> float:
    output = side.run(Path(__file__).with_name("sb3_ppo.py"), name, rollouts * FRAMES_IN_A_ROLLOUT).output
    return float(output.rpartition("fps ")[2].split()[0])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ppo")
    parser.add_argument("--environments", nargs="+", default=["CartPole-v1", "Acrobot-v1", "Pendulum-v1"])
    parser.add_argument("--rollouts", type=int, default=20)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Environment | Stable-Baselines3 | causerie | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        side = Side("causerie", sys.executable, Path(folder), {"OMP_NUM_THREADS": str(arguments.threads)})
        for name in arguments.environments:
            runs = [[run(side, name, arguments.rollouts) for run in (theirs, ours)] for _ in range(arguments.repeats)]
            columns = (*zip(*runs, strict=True), [our / their for their, our in runs])
            print(f"| {name} | {' | '.join(map(spread, columns))} |", flush=True)


if __name__ == "__main__":
    main()
