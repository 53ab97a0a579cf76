"""Holds back SIGTERM and Ctrl-C until the run has saved."""

import contextlib
import signal
import threading
from collections.abc import Generator
from typing import Any, NoReturn


class Interrupts:
    """Attributes:
    received: The number of the signal that came, or 0.
    """

    def __init__(self) -> None:
        self.received = 0

    @contextlib.contextmanager
    def deferred(self) -> Generator[None, None, None]:
        """Within the block a signal is only noted. A second Ctrl-C stops at once."""
        on_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
        before = {number: signal.signal(number, self._note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: Any) -> None:
        if self.received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    def deliver(self) -> NoReturn:
        """Ends as the signal would have. A worker that got none ends as for SIGTERM."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + signal.SIGTERM)
