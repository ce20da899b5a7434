"""A signal asks the run to stop; the run does so at its next safe point."""

import signal
import threading
from types import FrameType
from typing import Any, Self

_NAMES = ("SIGINT", "SIGTERM", "SIGUSR1")


class Interrupted(SystemExit):
    """Exits with 128 plus the signal's number, as a process killed by it would."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.signal_name = signal.Signals(number).name


class StopSignal:
    def __init__(self) -> None:
        self.received: int | None = None
        self._old_handlers: dict[int, Any] = {}

    def check(self) -> None:
        if self.received is not None:
            raise Interrupted(self.received)

    def __enter__(self) -> Self:
        # Python allows handlers on the main thread only.
        if threading.current_thread() is threading.main_thread():
            for number in (known for known in signal.Signals if known.name in _NAMES):
                self._old_handlers[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self._old_handlers.clear()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
