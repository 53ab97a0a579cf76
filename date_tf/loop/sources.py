"""Arrays and datasets as sources of global batches that can be opened at any position.

A batch is a dict with `x` and, where they are given, `y` and `sample_weight`.
"""

import functools
import math
import zlib
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from date_tf import arguments
from date_tf.loop import autotuner, generators, py_datasets, read_ahead
from date_tf.loop.arrays import as_arrays, rows_of
from date_tf.loop.class_weights import ClassWeights, weigh

type Batch = dict[str, Any]

_NO_PART = tf.type_spec_from_value(None)


class Source:
    """Attributes:
    batch_size: The examples in a full batch.
    steps_per_epoch: The batches in one round of the data, if that is known.
    pass_length: The batches that an opened iterator gives from the start, if known and finite.
    endless: Whether the data has no rounds at all.
    first_batch: A batch to build the model on.
    spec: The batches' `tf.TensorSpec`s.
    """

    batch_size: int
    steps_per_epoch: int | None
    pass_length: int | None
    endless: bool
    first_batch: Batch
    spec: Batch

    def arrange(self, shuffle_seed: int | None, steps_per_epoch: int | None) -> None:
        """Sets the order for training, if that is ours to choose. None means no shuffling."""

    def open(self, pass_index: int, offset: int) -> Any:
        """An iterator over the pass, after its first `offset` batches."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends the pass that is open or was read ahead, if any. Drop its iterator first."""

    def describe(self) -> dict[str, Any]:
        """What tells this data from other data."""
        raise NotImplementedError


def make_source(
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    batch_size: int | None,
    default_batch_size: int = 32,
    class_weight: ClassWeights | None = None,
) -> Source:
    if batch_size is not None:
        batch_size = arguments.whole_number("batch_size", batch_size)
    if not is_stream(x):
        batch = _weighted(_as_batch(*map(as_arrays, (x, y, sample_weight))), class_weight)
        return ArraySource(batch, batch_size or default_batch_size)
    if y is not None or sample_weight is not None:
        raise ValueError("A dataset yields its own `y` and `sample_weight`: leave them out.")
    if isinstance(x, keras.utils.PyDataset):
        return PyDatasetSource(py_datasets.Passes(x), batch_size, class_weight)
    return DatasetSource(x, batch_size, class_weight)


def split_off(parts: tuple[Any, ...], fraction: float) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Splits arrays into the examples to train on and the last `fraction` of them."""
    arguments.non_negative("validation_split", fraction, below=1)
    if is_stream(parts[0]):
        raise ValueError("`validation_split` needs arrays. Give a dataset as `validation_data`.")
    parts = tuple(map(as_arrays, parts))
    edge = math.floor(len(tf.nest.flatten(parts[0])[0]) * (1 - fraction))
    return rows_of(parts, slice(edge)), rows_of(parts, slice(edge, None))


def is_stream(x: Any) -> bool:
    return isinstance(x, tf.data.Dataset | keras.utils.PyDataset) or callable(x)


def rows_in(batch: Batch) -> Any:
    return tf.shape(tf.nest.flatten(batch["x"])[0])[0]


def take_rows[Nest](batch: Nest, start: Any, stop: Any) -> Nest:
    return rows_of(batch, slice(start, stop))


def with_rows(batch: Batch, rows: int | None) -> Batch:
    """The specs of a batch like this one, of `rows` rows."""
    return tf.nest.map_structure(lambda t: tf.TensorSpec([rows, *t.shape[1:]], t.dtype), batch)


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
        def batches_of_round(index: Any) -> Any:
            order = tf.range(self.num_examples)
            if seed is not None:
                order = tf.random.experimental.stateless_shuffle(order, tf.stack([seed, index]))
            return tf.data.Dataset.from_tensors(order).rebatch(self.batch_size)

        def gather(rows: Any) -> Batch:
            rows = tf.ensure_shape(rows, [self._rows])
            return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), self._tensors)

        first_round, skipped = divmod(offset, self.steps_per_epoch or 1)
        rounds = tf.data.Dataset.range(first_round, 2**62)
        rows = rounds.flat_map(_no_autograph(batches_of_round)).skip(skipped)
        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False  # None would help.
        batches = rows.map(_no_autograph(gather)).prefetch(1)
        return autotuner.switched_off(batches.with_options(options))

    def describe(self) -> dict[str, Any]:
        checksum = 0
        for tensor in tf.nest.flatten(self._tensors):
            rows = tf.reshape(tensor, [1, -1])
            checksum = zlib.crc32(tf.fingerprint(rows).numpy().tobytes(), checksum)
        return {"examples": self.num_examples, "checksum": checksum}


class DatasetSource(Source):
    """A batched `tf.data.Dataset`, or a function `(epoch, first_step)` that returns one."""

    def __init__(
        self, data: Any, batch_size: int | None, class_weight: ClassWeights | None
    ) -> None:
        self._data, self._class_weight = data, class_weight
        self._passes_opened = 0
        dataset = self._as_batches(data(0, 0) if callable(data) else data)
        self._dataset = dataset.prefetch(2)
        self.spec = dataset.element_spec
        cardinality = int(dataset.cardinality())
        self.endless = cardinality == tf.data.INFINITE_CARDINALITY
        self.pass_length = self.steps_per_epoch = cardinality if cardinality > 0 else None

        self._first_pass: Any = None
        if not callable(data) and read_ahead.may_stay_open(dataset):
            self._first_pass = iter(read_ahead.with_first_twice(dataset).prefetch(2))
        first = self.first_batch = next(self._first_pass or iter(_leading(dataset, 1)), {})
        if not first:
            raise ValueError("The dataset is empty.")
        lengths = {t.shape[0] if t.shape.rank else None for t in tf.nest.flatten(first)}
        if len(lengths) > 1 or None in lengths:
            shapes = tf.nest.map_structure(lambda tensor: tuple(tensor.shape), first)
            raise ValueError(f"The dataset must be batched, but its first element is {shapes}.")
        found = int(rows_in(first))
        if not found:
            raise ValueError("The dataset's first batch is empty. Filter such batches out.")
        if batch_size and (found > batch_size or (found < batch_size and self._has_more(dataset))):
            raise ValueError(
                f"The dataset's batches hold {found} examples, but `batch_size` is {batch_size}. "
                "Batch the dataset by the global batch size."
            )
        self.batch_size: int = batch_size or found

    def open(self, pass_index: int, offset: int) -> Any:
        if callable(self._data):
            return iter(self._as_batches(self._data(pass_index, offset)).prefetch(2))
        if self._first_pass:
            self._passes_opened, iterator, self._first_pass = 1, self._first_pass, None
            if pass_index == 0:
                for _ in range(offset):
                    iterator.get_next_as_optional()
                return iterator
            del iterator
        # A seeded shuffle gives its nth order to its nth iterator.
        for _ in range(self._passes_opened, pass_index):
            _leading(self._dataset, 1)
        self._passes_opened = pass_index + 1
        return iter(self._dataset.skip(offset) if offset else self._dataset)

    def close(self) -> None:
        self._first_pass = None

    def _has_more(self, dataset: Any) -> bool:
        if self.pass_length:
            return self.pass_length > 1
        self._first_pass = None
        return len(_leading(dataset, 2)) > 1

    def _as_batches(self, dataset: Any) -> Any:
        if not isinstance(dataset, tf.data.Dataset):
            raise ValueError(f"`x` must return a tf.data.Dataset. Received: {type(dataset)}")
        spec = dataset.element_spec
        parts = spec if isinstance(spec, tuple) else (spec,)
        given = tf.nest.flatten([part for part in parts if part != _NO_PART])
        if not all(isinstance(each, tf.TensorSpec) for each in given):
            raise ValueError(f"The dataset must hold dense tensors. Found: {spec}")
        if any(each.shape.rank is None for each in given):
            raise ValueError(
                "The dataset's shapes are unknown: give `from_generator` an `output_signature`, or "
                f"map `tf.ensure_shape` over it. Found: {spec}"
            )

        def convert(*parts: Any) -> Batch:
            batch = _as_batch(*keras.utils.unpack_x_y_sample_weight(parts))
            return _weighted(batch, self._class_weight)

        return autotuner.only_if_useful(dataset.map(_no_autograph(convert)))

    def describe(self) -> dict[str, Any]:
        specs = tf.nest.flatten(self.spec)
        return {"batches": self.pass_length, "shapes": [str(spec.shape[1:]) for spec in specs]}


class PyDatasetSource(DatasetSource):
    def __init__(
        self, passes: py_datasets.Passes, batch_size: int | None, class_weight: ClassWeights | None
    ) -> None:
        super().__init__(passes.preview, batch_size, class_weight)
        self._passes = passes

    def arrange(self, shuffle_seed: int | None, steps_per_epoch: int | None) -> None:
        self._passes.shuffle_seed = shuffle_seed
        if self.endless and steps_per_epoch:  # Each epoch is a pass, so that the hooks run.
            self.pass_length = self._passes.stride = steps_per_epoch

    def open(self, pass_index: int, offset: int) -> Any:
        return iter(self._as_batches(self._passes.begin(pass_index, offset)))

    def close(self) -> None:
        self._passes.end()


def _leading(dataset: Any, count: int) -> list[Batch]:
    with generators.putting_back():
        return list(dataset.take(count))


def _no_autograph(function: Any) -> Any:
    return tf.autograph.experimental.do_not_convert(function)


def _as_batch(x: Any, y: Any, sample_weight: Any) -> Batch:
    parts = {"x": x, "y": y, "sample_weight": sample_weight}
    return {name: part for name, part in parts.items() if part is not None}


def _weighted(batch: Batch, class_weight: ClassWeights | None) -> Batch:
    if class_weight is None or (isinstance(class_weight, Mapping) and not class_weight):
        return batch
    if "sample_weight" in batch or "y" not in batch or tf.nest.is_nested(batch["y"]):
        raise ValueError("`class_weight` needs one array of labels, and no `sample_weight`.")
    return batch | {"sample_weight": weigh(batch["y"], class_weight)}
