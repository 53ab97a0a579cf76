"""Batches from arrays in memory."""

import math
import types
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from date_tf.inputs import autotuner
from date_tf.inputs.base import Source
from date_tf.inputs.batches import Batch, as_element, take_rows, with_rows
from date_tf.inputs.reader import Reader

_ALIGNMENT = 64


class ArraySource(Source):
    """One endless pass, in which each round of the data has its own order."""

    pass_length: int | None = None
    endless = False

    def __init__(self, arrays: Batch, batch_size: int) -> None:
        if "x" not in arrays:
            raise ValueError("`x` holds no arrays.")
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
            self._tensors = tf.nest.map_structure(_copied_once, arrays)
            self.first_batch = take_rows(self._tensors, 0, batch_size)
        self._rows = None if self.num_examples % batch_size else batch_size
        self.element_spec = as_element(with_rows(self._tensors, self._rows))

    @property
    def at_hand(self) -> Batch:
        return self._tensors

    def arrange(self, shuffle_seed: int | None, steps_per_epoch: int | None) -> None:
        self._shuffle_seed = shuffle_seed

    def open(self, pass_index: int, offset: int) -> Reader:
        first_round, skipped = divmod(offset, self.steps_per_epoch or 1)
        whole = tf.data.Dataset.from_tensors(as_element(self._tensors))
        if self._shuffle_seed is None:  # With no function to trace, this starts much sooner.
            batches = _cut(whole, self.batch_size, self.element_spec).repeat().skip(skipped)
        else:
            rows = _shuffled(self.num_examples, self._shuffle_seed, first_round, self.batch_size)
            batches = _gathered(whole, rows.skip(skipped), self._rows)
        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False  # None would help.
        return Reader(autotuner.switched_off(batches.prefetch(1).with_options(options)))

    def describe(self) -> dict[str, Any]:
        checksum = 0
        for tensor in tf.nest.flatten(self._tensors):
            rows = tf.reshape(tensor, [1, -1])
            checksum = zlib.crc32(tf.fingerprint(rows).numpy().tobytes(), checksum)
        return {"examples": self.num_examples, "checksum": checksum}


def _copied_once(array: Any) -> Any:
    """TensorFlow copies an array twice, but shares the aligned buffer of what only poses as one."""
    if tf.is_tensor(array) or array.dtype.kind not in "biuf":
        return tf.convert_to_tensor(array)
    spare = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    aligned = np.ndarray(array.shape, array.dtype.name, spare, -spare.ctypes.data % _ALIGNMENT)
    aligned[...] = array
    return tf.convert_to_tensor(types.SimpleNamespace(__array__=lambda *_, **__: aligned))


def _cut(whole: Any, batch_size: int, spec: Any) -> Any:
    """`Dataset.rebatch`, less the function that it traces for the sake of sparse tensors."""
    parts = tf.nest.flatten(spec)
    handle = tf.raw_ops.RebatchDatasetV2(
        input_dataset=tf.data.experimental.to_variant(whole),
        batch_sizes=[batch_size],
        drop_remainder=False,
        output_types=[part.dtype for part in parts],
        output_shapes=[part.shape for part in parts],
    )
    return tf.data.experimental.from_variant(handle, spec)


def _shuffled(count: int, seed: int, first_round: int, batch_size: int) -> Any:
    """Batches of row numbers."""

    @tf.autograph.experimental.do_not_convert
    def batches_of_round(index: Any) -> Any:
        order = tf.random.experimental.stateless_shuffle(tf.range(count), tf.stack([seed, index]))
        return _cut(tf.data.Dataset.from_tensors(order), batch_size, tf.TensorSpec([None], "int32"))

    return tf.data.Dataset.range(first_round, 2**62).flat_map(batches_of_round)


def _gathered(whole: Any, rows: Any, known_rows: int | None) -> Any:
    # A graph that captured the arrays would hold them until Python next collects its cycles.
    @tf.autograph.experimental.do_not_convert
    def gather(tensors: Any, chosen: Any) -> Any:
        chosen = tf.ensure_shape(chosen, [known_rows])
        return tf.nest.map_structure(lambda tensor: tf.gather(tensor, chosen), tensors)

    return tf.data.Dataset.zip(whole.repeat(), rows).map(gather)
