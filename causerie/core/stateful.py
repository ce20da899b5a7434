"""Whatever changes during training can be saved and restored."""

from collections.abc import Mapping
from typing import Any, Protocol

from causerie.core.errors import UserError

State = dict[str, Any]
"""Nested dicts and lists of tensors, arrays and JSON values. Never other objects: nothing is pickled."""


class Stateful(Protocol):
    def state_dict(self) -> State: ...

    def load_state_dict(self, state: State) -> None: ...


def unpack(state: Mapping[str, Any], *keys: str) -> list[Any]:
    """The values of exactly these keys, in this order."""
    if odd := sorted(set(state) ^ set(keys)):
        faults = ", ".join(f"{key!r} is {'surplus' if key in state else 'missing'}" for key in odd)
        raise UserError(f"The saved state does not fit this run: {faults}. Start afresh with a new --model-file.")
    return [state[key] for key in keys]


def save_parts(parts: Mapping[str, Stateful]) -> State:
    return {name: part.state_dict() for name, part in parts.items()}


def load_parts(parts: Mapping[str, Stateful], state: State) -> None:
    for part, saved in zip(parts.values(), unpack(state, *parts), strict=True):
        part.load_state_dict(saved)
