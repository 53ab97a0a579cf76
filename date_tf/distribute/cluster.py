"""Keeps the processes of a multi-worker job in step. With one process it costs nothing."""

import contextlib
import pickle
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from date_tf.distribute.replicas import no_strategy
from date_tf.errors import WorkerLostError

_CONNECTION_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.FailedPreconditionError,
    tf.errors.UnavailableError,
)
# A message is copied several times on its way, so a checkpoint goes in parts.
_MOST_BYTES_A_MESSAGE = 2**22


class Cluster:
    """The workers behind `strategy`. All of them must make the same calls in the same order."""

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy
        self._local_replicas = strategy.num_replicas_in_sync
        if isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy):
            self._local_replicas = len(strategy.extended.worker_devices)
        self.workers = strategy.num_replicas_in_sync // self._local_replicas
        self.is_chief = self.workers == 1 or strategy.extended.should_checkpoint
        self._sum = tf.function(self._sum_over_workers, autograph=False)

    def total(self, numbers: Sequence[int] | np.ndarray) -> np.ndarray:
        """Sums int32 `numbers` over the workers."""
        numbers = np.asarray(numbers, np.int32)
        if self.workers == 1:
            return numbers
        with self.watching(), no_strategy():
            return self._sum(tf.constant(numbers)).numpy()

    def on_any(self, condition: object) -> bool:
        """Whether it holds on any worker."""
        return bool(self.total([bool(condition)])[0])

    def from_chief[T](self, action: Callable[[], T]) -> T:
        """Runs `action` on the chief alone. Every worker gets its result, or its exception."""
        if self.workers == 1:
            return action()
        payload = b""
        if self.is_chief:
            try:
                payload = pickle.dumps((action(), None))
            except Exception as error:
                payload = pickle.dumps((None, error))
        # Each size is traced anew, so there are few sizes. Pickle ignores the padding.
        size = min(1 << len(payload).bit_length(), _MOST_BYTES_A_MESSAGE)
        size, count = self.total([size * self.is_chief, -(-len(payload) // size)]).tolist()
        received = bytearray()
        for start in range(0, count * size, size):
            part = payload[start : start + size].ljust(size, b"\0")
            received += self.total(np.frombuffer(part, np.int32)).data
        result, failure = pickle.loads(received)
        if failure is not None:
            raise failure
        return result

    @contextlib.contextmanager
    def watching(self) -> Generator[None, None, None]:
        """Turns a broken collective into `WorkerLostError`."""
        try:
            yield
        except tf.errors.OpError as error:
            broken = isinstance(error, _CONNECTION_ERRORS) or "ollective" in error.message
            if self.workers == 1 or not broken:
                raise
            raise WorkerLostError(
                "Lost contact with another worker, which has died or cannot be reached. Start all "
                "the workers again: they resume from the last checkpoint, if there is one."
            ) from error

    def _sum_over_workers(self, numbers: Any) -> Any:
        def contribute(value: Any) -> Any:
            context = tf.distribute.get_replica_context()
            first = context.replica_id_in_sync_group % self._local_replicas == 0
            return context.all_reduce("SUM", value * tf.cast(first, value.dtype))

        totals = self._strategy.run(contribute, args=(numbers,))
        return self._strategy.experimental_local_results(totals)[0]
