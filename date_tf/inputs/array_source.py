"""Batches from arrays in memory."""

import functools
import math
import zlib
from typing import Any

import tensorflow as tf

from date_tf.inputs import autotuner
from date_tf.inputs.base import Source
from date_tf.inputs.batches import Batch, take_rows, with_rows


class ArraySource(Source):
    """One endless pass, in which each round of the data has its own order."""

    pass_length: int | None = None
    endless = False

    def __init__(self, arrays: Batch, batch_size: int) -> None:
        lengths = {
            name: sorted({len(array) if array.ndim else 0 for array in tf.nest.flatten(part)})
            for name, part in arrays.items()
        }
        self.num_examples = lengths["x"][0]
        if any(found != [self.num_examples] for found in lengths.values()):
            raise ValueError(f"All arrays must hold the same number of examples. Found: {lengths}")
        if not self.num_examples:
            raise ValueError("`x` holds no examples.")
        self.batch_size = batch_size
        self.steps_per_epoch: int | None = math.ceil(self.num_examples / batch_size)
        self._shuffle_seed: int | None = None
        with tf.device("CPU"):
            self._tensors = tf.nest.map_structure(tf.convert_to_tensor, arrays)
            self.first_batch = take_rows(self._tensors, 0, batch_size)
        self._rows = None if self.num_examples % batch_size else batch_size
        self.spec = with_rows(self._tensors, self._rows)
        self._dataset = functools.lru_cache(1)(self._make_dataset)

    def arrange(self, shuffle_seed: int | None, steps_per_epoch: int | None) -> None:
        self._shuffle_seed = shuffle_seed

    def open(self, pass_index: int, offset: int) -> Any:
        return iter(self._dataset(offset, self._shuffle_seed))

    def _make_dataset(self, offset: int, seed: int | None) -> Any:
        @tf.autograph.experimental.do_not_convert
        def batches_of_round(index: Any) -> Any:
            order = tf.range(self.num_examples)
            if seed is not None:
                order = tf.random.experimental.stateless_shuffle(order, tf.stack([seed, index]))
            return tf.data.Dataset.from_tensors(order).rebatch(self.batch_size)

        @tf.autograph.experimental.do_not_convert
        def gather(rows: Any) -> Batch:
            rows = tf.ensure_shape(rows, [self._rows])
            return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), self._tensors)

        first_round, skipped = divmod(offset, self.steps_per_epoch or 1)
        rounds = tf.data.Dataset.range(first_round, 2**62)
        rows = rounds.flat_map(batches_of_round).skip(skipped)
        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False  # None would help.
        batches = rows.map(gather).prefetch(1)
        return autotuner.switched_off(batches.with_options(options))

    def describe(self) -> dict[str, Any]:
        checksum = 0
        for tensor in tf.nest.flatten(self._tensors):
            rows = tf.reshape(tensor, [1, -1])
            checksum = zlib.crc32(tf.fingerprint(rows).numpy().tobytes(), checksum)
        return {"examples": self.num_examples, "checksum": checksum}
