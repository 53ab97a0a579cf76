"""Cuts a global batch into replicas' shares, and a share into micro-batches.

Padding never reaches the model, so it cannot bias a loss, a metric or batch normalisation. A
replica with nothing to do runs no micro-batch at all.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from date_tf.distribute.hardware import usable_cores, uses_onednn
from date_tf.inputs.batches import Batch, rows_in, take_rows, with_rows

# (micro-batch, its first row in the global batch, carry) -> carry
type Visit = Callable[[Batch, Any, Any], Any]


class ReplicaShare(NamedTuple):
    batch: Batch
    start: Any
    rows: Any
    batch_rows: Any


def share_of(batch: Batch, replica: int, replicas: int, same_shapes: bool) -> ReplicaShare:
    """Consecutive rows; shares differ in size by one at most.

    With `same_shapes`, which a TPU needs, a smaller share ends in a row that is never read.
    """
    total = rows_in(batch)
    if replicas == 1:
        return ReplicaShare(batch, tf.constant(0), total, total)
    least, larger = total // replicas, total % replicas
    start = replica * least + tf.minimum(replica, larger)
    rows = least + tf.cast(replica < larger, tf.int32)
    if not same_shapes:
        return ReplicaShare(take_rows(batch, start, start + rows), start, rows, total)
    indices = tf.minimum(start + tf.range(_ceil_div(total, replicas)), total - 1)
    padded = tf.nest.map_structure(lambda tensor: tf.gather(tensor, indices), batch)
    return ReplicaShare(padded, start, rows, total)


def fold(
    share: ReplicaShare,
    limit: int,
    visit: Visit,
    carry: Any,
    known_rows: int | None = None,
    at_once: int = 1,
) -> Any:
    """Visits the share in near-equal micro-batches of at most `limit` rows.

    `known_rows` is the size of each, where they are known to be equal.
    Up to `at_once` visits overlap in time, and in memory. They still add to `carry` in order.
    """
    count = tf.cast(_ceil_div(share.rows, limit), tf.int64)
    rows = tf.cast(share.rows, tf.int64)

    def visit_nth(index: Any, carry: Any) -> Any:
        low, high = (tf.cast(edge * rows // count, tf.int32) for edge in (index, index + 1))
        piece = _of_size(take_rows(share.batch, low, high), known_rows)
        return visit(piece, share.start + low, carry)

    return _repeat(count, visit_nth, carry, at_once)


def fold_with_static_shapes(
    share: ReplicaShare, limit: int, visit: Visit, carry: Any, known_rows: int | None = None
) -> Any:
    """`fold` for a share made with `same_shapes`, inside XLA.

    Sizes follow from the share's shape, which XLA knows. Only the number of visits is data.
    """
    capacity = rows_in(share.batch)
    size = _ceil_div(capacity, _ceil_div(capacity, limit))
    leading = (capacity - 1) // size
    last = capacity - leading * size
    full = share.rows == capacity
    stretches = [
        (0, size, leading),
        (leading * size, last, tf.cast(full, tf.int32)),
        (leading * size, tf.maximum(last - 1, 1), tf.cast(~full & (last > 1), tf.int32)),
    ]
    # XLA compiles the model anew for each stretch.
    for first, rows, count in (
        [(0, known_rows, capacity // known_rows)] if known_rows else stretches
    ):

        def visit_nth(index: Any, carry: Any, first: Any = first, rows: Any = rows) -> Any:
            low = first + index * rows
            piece = tf.nest.map_structure(lambda t: tf.gather(t, low + tf.range(rows)), share.batch)
            return visit(_of_size(piece, known_rows), share.start + low, carry)

        carry = _repeat(count, visit_nth, carry)
    return carry


def _of_size(piece: Batch, rows: int | None) -> Batch:
    specs = with_rows(piece, rows)
    return tf.nest.map_structure(lambda t, spec: tf.ensure_shape(t, spec.shape), piece, specs)


def _repeat(count: Any, body: Callable[[Any, Any], Any], carry: Any, at_once: int = 1) -> Any:
    at_once = min(at_once, max(usable_cores(), 2))
    # Some of oneDNN's kernels keep a call's buffers in their members, so two calls at once corrupt
    # each other. Iterations that can overlap therefore get copies of the body, and of its kernels.
    copies = at_once if uses_onednn() else 1

    def advance(index: Any, carry: Any) -> tuple[Any, Any]:
        own = functools.partial(body, index, carry)
        if copies == 1:
            return index + 1, own()
        return index + 1, tf.switch_case(tf.cast(index % copies, tf.int32), [own] * copies)

    return tf.while_loop(
        lambda index, _: index < count,
        advance,
        (tf.zeros_like(count), carry),
        parallel_iterations=at_once,
    )[1]


def _ceil_div(numerator: Any, denominator: Any) -> Any:
    return (numerator + denominator - 1) // denominator
