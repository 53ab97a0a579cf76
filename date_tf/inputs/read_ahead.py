"""Whether the iterator that showed a dataset's first batch may go on to give its first pass.

A second iterator would fill the shuffle buffers again, which can take as long as an epoch.
"""

import enum
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.cache_op import CacheDataset


class Use(enum.Flag):
    """What a dataset depends on beside its own tensors."""

    PYTHON = enum.auto()
    STATE = enum.auto()  # A variable, a table or an outer dataset.
    CACHE_FILE = enum.auto()


def may_stay_open(dataset: Any, is_undisturbed: bool) -> bool:
    """Not if the user's code could yet change the batches, or if the iterator would lock a file."""
    uses = uses_of(dataset)
    return not uses or (is_undisturbed and Use.CACHE_FILE not in uses)


def uses_of(dataset: Any) -> Use:
    uses = Use(0)
    for stage in _stages(dataset):
        if isinstance(stage, CacheDataset) and stage._filename.numpy():
            uses |= Use.CACHE_FILE
        for wrapper in stage._functions():
            uses |= _uses_within(wrapper.function)
    return uses


def _stages(dataset: Any) -> Iterator[Any]:
    waiting, seen = [dataset], {dataset}
    for stage in waiting:
        yield stage
        earlier = set(stage._inputs()) - seen
        waiting += earlier
        seen |= earlier


def _uses_within(function: Any) -> Use:
    uses = Use(0)
    if any(tensor.dtype in (tf.resource, tf.variant) for tensor in function.captured_inputs):
        uses |= Use.STATE
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
    for name, use in (("PyFunc", Use.PYTHON), ("CacheDataset", Use.CACHE_FILE)):
        if any(name in node.op for node in nodes):
            uses |= use
    return uses
