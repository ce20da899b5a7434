"""ParlAI's kind of message, which its code changes in place."""

from collections.abc import Mapping
from typing import Any

from causerie.core.message import LIST_FIELDS


class Message(dict[str, Any]):
    @classmethod
    def of(cls, message: Mapping[str, Any]) -> "Message":
        """A mutable copy of one of our messages, with the `episode_done` that ParlAI's always have."""
        lists = {key: list(message[key]) for key in LIST_FIELDS if key in message}
        return cls({"episode_done": False, **message, **lists})

    def force_set(self, key: str, value: Any) -> None:
        self[key] = value

    def copy(self) -> "Message":
        return type(self)(self)

    def is_padding(self) -> bool:
        return bool(self.get("batch_padding"))
