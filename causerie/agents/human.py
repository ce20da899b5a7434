"""A person at the keyboard."""

import contextlib
import importlib
import sys
from collections.abc import Mapping
from typing import Any

from causerie.agents.agent import Agent
from causerie.core.message import Message

NEW_CONVERSATION = "[DONE]"
LEAVE = "[EXIT]"


class HumanAgent(Agent):
    """Reads lines from standard input and prints what it observes.

    A line that is only `[DONE]` gives a message without text that ends the episode. `[EXIT]`, or the end of
    the input, does the same and sets `has_left`.
    """

    has_left = False

    def __init__(self) -> None:
        super().__init__()
        if sys.stdin.isatty():
            # Importing it gives input() line editing and history.
            with contextlib.suppress(ImportError):
                importlib.import_module("readline")

    @property
    def id(self) -> str:
        return "localHuman"

    def observe(self, message: Mapping[str, Any]) -> None:
        super().observe(message)
        print(f"[{self.observation.id}]: {self.observation.text}", flush=True)

    def act(self) -> Message:
        line = ""
        while not line.strip():
            try:
                line = input("Enter your message: " if sys.stdin.isatty() else "")
            except EOFError:
                line = LEAVE
        self.has_left = line.strip() == LEAVE
        if line.strip() in (NEW_CONVERSATION, LEAVE):
            return Message(id=self.id, episode_done=True)
        return Message(id=self.id, text=line.rstrip("\r").replace("\\n", "\n"), episode_done=False)
