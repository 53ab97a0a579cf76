"""Whether the iterator that showed a dataset's first batch may go on to give its first pass.

A second iterator would fill the shuffle buffers again, which can take as long as an epoch.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.cache_op import CacheDataset


def may_stay_open(dataset: Any) -> bool:
    """Not if a callback could yet change the batches, or if the iterator would lock a file."""
    for stage in _stages(dataset):
        if isinstance(stage, CacheDataset) and stage._filename.numpy():
            return False
        if not all(_is_sealed(wrapper.function) for wrapper in stage._functions()):
            return False
    return True


def _stages(dataset: Any) -> Iterator[Any]:
    yield dataset
    for earlier in dataset._inputs():
        yield from _stages(earlier)


def _is_sealed(function: Any) -> bool:
    """Whether it uses no Python, variable, table, cache or outer dataset."""
    if any(tensor.dtype in (tf.resource, tf.variant) for tensor in function.captured_inputs):
        return False
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for inner in graph.library.function for node in inner.node_def)]
    return not any("PyFunc" in node.op or "CacheDataset" in node.op for node in nodes)
