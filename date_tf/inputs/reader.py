"""One pass over a dataset of Keras's `(x, y, sample_weight)` elements."""

from collections.abc import Iterator
from typing import Any, Self

import tensorflow as tf

from date_tf.inputs.batches import Batch, as_batch


class Reader:
    """Attributes:
    iterator: For a compiled loop to go on with, once it has been given `take()`.
    """

    def __init__(self, dataset: Any) -> None:
        self.iterator = iter(dataset)
        self._ahead: Any = None

    def peek(self) -> Batch | None:
        """The next batch, which stays the next."""
        self._ahead = self.take()
        return as_batch(self._ahead.get_value()) if self._ahead.has_value() else None

    def take(self) -> tf.experimental.Optional:
        ahead, self._ahead = self._ahead, None
        return self.iterator.get_next_as_optional() if ahead is None else ahead

    def after(self, count: float) -> Self:
        """Drops so many batches, or all that are left."""
        while count > 0 and self.take().has_value():
            count -= 1
        return self

    def __iter__(self) -> Iterator[Batch]:
        while (element := self.take()).has_value():
            yield as_batch(element.get_value())
