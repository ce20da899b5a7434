"""Returns, baselines and the policy-gradient loss, for every world that learns from rewards."""

import numpy as np
from torch import Tensor

from causerie.runtime.device import to_device


def discounted_returns(rewards: np.ndarray, discount: float) -> np.ndarray:
    """Along the last axis: G_t = r_t + discount * G_(t+1), with nothing after the end."""
    returns = np.array(rewards, dtype=float)
    for step in reversed(range(returns.shape[-1] - 1)):
        returns[..., step] += discount * returns[..., step + 1]
    return returns


def group_advantages(returns: np.ndarray) -> np.ndarray:
    """(rollouts, steps) from one start: each step's baseline is its mean over the rollouts."""
    return returns - returns.mean(0)


def policy_gradient_loss(log_probabilities: Tensor, advantages: np.ndarray | Tensor) -> Tensor:
    return -(to_device(advantages, log_probabilities.device).to(log_probabilities) * log_probabilities).mean()
