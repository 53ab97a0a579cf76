"""When and where a run saves. Only the chief touches the folder."""

import contextlib
import time
from collections.abc import Callable, Generator
from typing import Any

from date_tf.distribute.cluster import Cluster
from date_tf.loop.identity import DETAILS
from date_tf.storage import differences, lock
from date_tf.storage.checkpoints import Checkpoint, CheckpointFolder


class Saver:
    def __init__(self, path: str, seconds: float, cluster: Cluster) -> None:
        self._folder, self._seconds, self._cluster = CheckpointFolder(path), seconds, cluster
        self._last_saved = time.monotonic()
        self.path = path

    @contextlib.contextmanager
    def opened(self, identity: dict[str, Any]) -> Generator[Checkpoint | None, None, None]:
        """Holds the folder, and gives the checkpoint to resume from if there is one."""
        self._identity = identity
        with contextlib.ExitStack() as stack:

            def open_folder() -> Checkpoint | None:
                stack.enter_context(lock.holding(self.path))
                stack.callback(self._folder.wait)
                checkpoint = self._folder.load()
                if checkpoint:
                    stored = {DETAILS: identity[DETAILS]} | checkpoint.record["identity"]
                    differences.refuse_other_run(self.path, stored, identity)
                return checkpoint

            yield self._cluster.from_chief(open_folder)

    def is_due(self) -> bool:
        return time.monotonic() - self._last_saved >= self._seconds

    def save(self, capture: Callable[[dict[str, Any]], Checkpoint], is_last: bool) -> None:
        """Training goes on while the disk catches up, so a failure may show at the next save."""

        def write() -> None:
            self._folder.save(capture({"identity": self._identity}))
            if is_last:
                self._folder.wait()

        self._cluster.from_chief(write)
        self._last_saved = time.monotonic()
