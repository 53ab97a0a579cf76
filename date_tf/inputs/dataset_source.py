"""Batches from a `tf.data.Dataset` or a `PyDataset`."""

import math
import weakref
from typing import Any

import tensorflow as tf

from date_tf.inputs import autotuner, generators, py_datasets, shuffles, stages
from date_tf.inputs.base import Source
from date_tf.inputs.batches import Batch, as_batch, as_element, count_rows, known_rows, weighted
from date_tf.inputs.class_weights import ClassWeights
from date_tf.inputs.reader import Reader
from date_tf.inputs.stages import Use

_PIPELINES: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class DatasetSource(Source):
    """A batched `tf.data.Dataset`, or a function `(epoch, first_step)` that returns one.

    `is_undisturbed` promises that none of the user's code runs between now and the first pass.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int | None,
        class_weight: ClassWeights | None,
        is_undisturbed: bool = False,
    ) -> None:
        self._data, self._class_weight = data, class_weight
        self._passes_opened = 0
        dataset = self._dataset = self._prepared(data(0, 0) if callable(data) else data)
        self.element_spec = dataset.element_spec
        cardinality = int(dataset.cardinality())
        self.endless = cardinality == tf.data.INFINITE_CARDINALITY
        self.pass_length = self.steps_per_epoch = cardinality if cardinality > 0 else None

        self._read_ahead: Reader | None = None
        if not callable(data) and _may_stay_open(dataset, is_undisturbed):
            with generators.putting_back() as self._stop_keeping:
                self._read_ahead = Reader(self._pipeline)
                first = self._read_ahead.peek()
        else:
            first = next(iter(generators.leading(dataset, 1)), None)
        if not first:
            raise ValueError("The dataset is empty.")
        self.first_batch = first
        lengths = {t.shape[0] if t.shape.rank else None for t in tf.nest.flatten(first)}
        if len(lengths) > 1 or None in lengths:
            shapes = tf.nest.map_structure(lambda tensor: tuple(tensor.shape), first)
            raise ValueError(f"The dataset must be batched, but its first element is {shapes}.")
        found = count_rows(first)
        if not found:
            raise ValueError("The dataset's first batch is empty. Filter such batches out.")
        if batch_size and (found > batch_size or (found < batch_size and self._has_more())):
            raise ValueError(
                f"The dataset's batches hold {found} examples, but `batch_size` is {batch_size}. "
                "Batch the dataset by the global batch size."
            )
        self.batch_size: int = batch_size or found

    def open(self, pass_index: int, offset: int) -> Reader:
        if callable(self._data):
            dataset = self._prepared(self._data(pass_index, offset))
            if not _same_kind(self.spec, as_batch(dataset.element_spec)):
                raise ValueError(
                    "Every epoch's batches must have the first one's parts, types and batch size. "
                    f"Expected: {self.element_spec}. Found: {dataset.element_spec}"
                )
            return Reader(_prefetched(dataset))
        if pass_index > self._passes_opened:
            self._catch_up(pass_index)
        self._passes_opened = pass_index + 1
        return self._next_reader().after(offset)

    def close(self) -> None:
        self._read_ahead = None

    def _next_reader(self) -> Reader:
        reader, self._read_ahead = self._read_ahead, None
        if reader:
            self._stop_keeping()
        return reader or Reader(self._pipeline)

    def _catch_up(self, pass_index: int) -> None:
        """Leaves the dataset as its passes before this one did, reading as little as it can."""
        to_read, skip = shuffles.passes_to_read(self._dataset), shuffles.skipper(self._dataset)
        for index in range(self._passes_opened, pass_index):
            if 0 <= index - self.first_pass < to_read:
                self._next_reader().after(math.inf)
            elif self._read_ahead:
                self.close()
            else:
                skip()

    @property
    def _pipeline(self) -> Any:
        """Kept for each dataset, since `tf.data` takes 10 ms to start a new one."""
        if self._dataset not in _PIPELINES:
            # The bare handle does not lead back to the key, which can therefore be freed.
            handle = tf.data.experimental.to_variant(_prefetched(self._dataset))
            _PIPELINES[self._dataset] = tf.data.experimental.from_variant(handle, self.element_spec)
        return _PIPELINES[self._dataset]

    def _has_more(self) -> bool:
        if self.pass_length:
            return self.pass_length > 1
        if self._read_ahead:  # A batch is lost only if the dataset is then refused.
            return bool(self._read_ahead.iterator.get_next_as_optional().has_value())
        return len(generators.leading(self._dataset, 2)) > 1

    def _prepared(self, dataset: Any) -> Any:
        if not isinstance(dataset, tf.data.Dataset):
            raise ValueError(f"`x` must return a tf.data.Dataset. Received: {type(dataset)}")
        spec = dataset.element_spec
        given = tf.nest.flatten(as_batch(spec))
        if not all(isinstance(each, tf.TensorSpec) for each in given):
            raise ValueError(f"The dataset must hold dense tensors. Found: {spec}")
        if any(each.shape.rank is None for each in given):
            raise ValueError(
                "The dataset's shapes are unknown: give `from_generator` an `output_signature`, or "
                f"map `tf.ensure_shape` over it. Found: {spec}"
            )
        return dataset if self._class_weight is None else _weighted(dataset, self._class_weight)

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

    def open(self, pass_index: int, offset: int) -> Reader:
        return Reader(
            autotuner.only_if_useful(self._prepared(self._passes.begin(pass_index, offset)))
        )

    def close(self) -> None:
        self._passes.end()


def _may_stay_open(dataset: Any, is_undisturbed: bool) -> bool:
    """Whether the iterator that shows the first batch may go on, and spare a second its buffers.

    Not if the user's code could yet change the batches, or if the iterator would lock a file.
    """
    uses = stages.uses_of(dataset)
    return not uses or (is_undisturbed and Use.CACHE_FILE not in uses)


def _same_kind(first: Batch, later: Batch) -> bool:
    """Whether the way of splitting `first` holds for `later`. Other sizes only need a new trace."""

    def outline(spec: Batch) -> Any:
        return tf.nest.map_structure(lambda part: (part.dtype, part.shape.rank), spec)

    return outline(first) == outline(later) and known_rows(first) in (None, known_rows(later))


def _prefetched(dataset: Any) -> Any:
    return autotuner.only_if_useful(dataset).prefetch(2)


def _weighted(dataset: Any, class_weight: ClassWeights) -> Any:
    spec = dataset.element_spec  # With the dataset, a cycle would keep its data in memory.

    @tf.autograph.experimental.do_not_convert
    def with_weights(*parts: Any) -> Any:
        element = tf.nest.pack_sequence_as(spec, tf.nest.flatten(parts))
        return as_element(weighted(as_batch(element), class_weight))

    return dataset.map(with_weights)
