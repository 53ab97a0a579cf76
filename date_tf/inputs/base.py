"""What the loop asks of its data."""

from typing import Any

from date_tf.inputs.batches import Batch, as_batch
from date_tf.inputs.reader import Reader


class Source:
    """Attributes:
    batch_size: The examples in a full batch.
    steps_per_epoch: The batches in one round of the data, if that is known.
    pass_length: The batches that a reader gives from the start, if known and finite.
    endless: Whether the data has no rounds at all.
    first_batch: A batch to build the model on.
    element_spec: That of the datasets which it reads.
    first_pass: The run never read the passes before this one.
    """

    batch_size: int
    steps_per_epoch: int | None
    pass_length: int | None
    endless: bool
    first_batch: Batch
    element_spec: Any
    first_pass = 0

    @property
    def spec(self) -> Batch:
        return as_batch(self.element_spec)

    @property
    def at_hand(self) -> Batch:
        """All the examples that can be had without reading on."""
        return self.first_batch

    def arrange(self, shuffle_seed: int | None, steps_per_epoch: int | None) -> None:
        """Sets the order for training, if that is ours to choose. None means no shuffling."""

    def open(self, pass_index: int, offset: int) -> Reader:
        """The pass, after its first `offset` batches."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends the pass that is open or was read ahead, if any. Drop its reader first."""

    def describe(self) -> dict[str, Any]:
        """What tells this data from other data."""
        raise NotImplementedError
