"""The process-wide random generators, which dropout and users' agents draw from."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch

from causerie.core.stateful import State, unpack


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


class GlobalRandomness:
    def __init__(self, device: torch.device) -> None:
        self._device = device

    def state_dict(self) -> State:
        state = {"python": random.getstate(), "numpy": np.random.get_state(), "torch": torch.get_rng_state()}
        if self._device.type == "cpu":
            return {**state, "devices": {}}
        on_device = torch.get_device_module(self._device).get_rng_state(self._device)
        return {**state, "devices": {self._device.type: on_device}}

    def load_state_dict(self, state: State) -> None:
        python, numpy, cpu, devices = unpack(state, "python", "numpy", "torch", "devices")
        random.setstate((python[0], tuple(python[1]), python[2]))
        np.random.set_state(tuple(numpy))
        torch.set_rng_state(cpu.clone())
        if self._device.type in devices:
            torch.get_device_module(self._device).set_rng_state(devices[self._device.type].clone(), self._device)

    @contextlib.contextmanager
    def set_aside(self, seed: int) -> Iterator[None]:
        """Run a block from its own seed, and leave the generators as they were."""
        state = self.state_dict()
        seed_everything(seed)
        try:
            yield
        finally:
            self.load_state_dict(state)
