"""Decides how many steps run in each call of the compiled loop."""

from typing import Any

# Long enough to hide Python's overhead; short enough for the progress bar and for Ctrl-C.
_SECONDS_A_CALL = 0.25


class Pace:
    """Attributes:
    steps: How many steps the next call should run. It never changes a result.
    """

    def __init__(self, model: Any, is_watched: bool, first: int = 1) -> None:
        self._fixed = is_watched or model.steps_per_execution > 1
        self.steps: int = model.steps_per_execution if self._fixed else first

    def suggestion(self, steps: int, seconds: float) -> int:
        """A value for `steps`, given that a call of so many took so long."""
        if self._fixed or not steps:
            return self.steps
        return max(1, min(8 * self.steps, int(_SECONDS_A_CALL * steps / max(seconds, 1e-6))))
