"""Reads a `keras.utils.PyDataset` from any position, with its hooks and its workers."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.trainers.data_adapters.py_dataset_adapter import PyDatasetAdapter


class Passes:
    """Attributes:
    preview: The batches in order, read with no hook and no worker.
    shuffle_seed: For the order of the batches in each pass. None keeps their own.
    stride: How far each pass over endless data starts from the one before.
    """

    def __init__(self, data: Any) -> None:
        self._data, self._begun = data, 0
        self._reader: Any = None
        self.shuffle_seed: int | None = None
        self.stride = 0
        data.on_epoch_end()  # As in Keras, so that the first epoch is reshuffled too.
        reader = PyDatasetAdapter(data)
        reader.enqueuer = None
        count = tf.data.INFINITE_CARDINALITY if data.num_batches is None else data.num_batches
        self.preview = reader.get_tf_dataset().apply(tf.data.experimental.assert_cardinality(count))

    def begin(self, pass_index: int, offset: int) -> Any:
        """The rest of the pass as a `tf.data.Dataset`."""
        self.end()
        # The hooks may reshuffle, so a resumed run goes through those of the earlier passes.
        for _ in range(self._begun, pass_index):
            self._data.on_epoch_begin()
            self._data.on_epoch_end()
        self._begun = pass_index + 1
        self._data.on_epoch_begin()
        self._reader = PyDatasetAdapter(_Selection(self._data, self._order(pass_index)[offset:]))
        self._reader._output_signature = self.preview.element_spec
        self._reader.on_epoch_begin()
        return self._reader.get_tf_dataset()

    def end(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.on_epoch_end()
            self._data.on_epoch_end()

    def _order(self, pass_index: int) -> Sequence[int]:
        count = self._data.num_batches
        if count is None:
            return range(pass_index * self.stride, 2**62)
        if self.shuffle_seed is None:
            return range(count)
        return np.random.default_rng([self.shuffle_seed, pass_index]).permutation(count).tolist()


class _Selection(keras.utils.PyDataset):
    def __init__(self, data: Any, indices: Sequence[int]) -> None:
        super().__init__(data.workers, data.use_multiprocessing, data.max_queue_size)
        self._data, self._indices = data, indices

    @property
    def num_batches(self) -> int | None:
        return None if self._data.num_batches is None else len(self._indices)

    def __getitem__(self, index: int) -> Any:
        return self._data[self._indices[index]]
