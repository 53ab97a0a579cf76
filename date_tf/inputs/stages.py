"""Looks into how a `tf.data.Dataset` is made."""

import enum
import weakref
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.cache_op import CacheDataset
from tensorflow.python.data.ops.dataset_ops import _VariantDataset

from date_tf.graphs import nodes_of


class Use(enum.Flag):
    """What a dataset depends on beside its own tensors."""

    PYTHON = enum.auto()
    GENERATOR = enum.auto()
    STATE = enum.auto()  # A variable or a table.
    HIDDEN_DATASET = enum.auto()
    CACHE_FILE = enum.auto()


_OF_OPERATIONS = {
    "PyFunc": Use.PYTHON,
    "GeneratorDataset": Use.GENERATOR,
    "CacheDataset": Use.CACHE_FILE,
}
_OF_CAPTURES = {tf.resource: Use.STATE, tf.variant: Use.HIDDEN_DATASET}
_KNOWN: weakref.WeakKeyDictionary[Any, Use] = weakref.WeakKeyDictionary()


def up_to(*datasets: Any) -> Iterator[Any]:
    """These stages and all that lead to them."""
    waiting, seen = list(datasets), set(datasets)
    for stage in waiting:
        yield stage
        earlier = set(stage._inputs()) - seen
        waiting += earlier
        seen |= earlier


def uses_of(dataset: Any) -> Use:
    if dataset not in _KNOWN:
        found = {use for stage in up_to(dataset) for use in _uses_within(stage)}
        _KNOWN[dataset] = Use(sum(use.value for use in found))
    return _KNOWN[dataset]


def _uses_within(stage: Any) -> Iterator[Use]:
    if isinstance(stage, CacheDataset) and stage._filename.numpy():
        yield Use.CACHE_FILE
    if isinstance(stage, _VariantDataset):
        yield Use.HIDDEN_DATASET
    for wrapper in stage._functions():
        captured = {tensor.dtype for tensor in wrapper.function.captured_inputs}
        yield from (use for dtype, use in _OF_CAPTURES.items() if dtype in captured)
        nodes = nodes_of(wrapper.function)
        yield from (use for name, use in _OF_OPERATIONS.items() if any(name in n.op for n in nodes))
