"""Stable-Baselines3's side of `benchmarks.ppo`: ID FRAMES. It has the defaults of our PPO for vectors."""

import sys
import time

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize


def main() -> None:
    name, frames = sys.argv[1:]
    environments = VecNormalize(make_vec_env(name, n_envs=8, seed=0))
    settings = {"n_steps": 128, "batch_size": 128, "n_epochs": 10, "gae_lambda": 0.98}
    model = PPO("MlpPolicy", environments, 1e-3, device="cpu", seed=0, **settings)
    started = time.perf_counter()
    model.learn(int(frames))
    print("fps", model.num_timesteps / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
