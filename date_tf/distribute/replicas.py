"""Lets every replica apply the same whole-batch gradient as if it were the only device.

Keras optimizers reduce gradients in the middle of their work, after clipping, and cannot branch
under `MirroredStrategy`. So we reduce first, and then show the optimizer one replica's copies of
the variables, with no strategy in sight.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import distribute_lib

from date_tf.distribute.hardware import is_tpu
from date_tf.patching import patched

_BYTE_SHIFTS = list(range(0, 64, 8))


def dense(gradient: Any) -> Any:
    """Sums the repeated rows of a sparse gradient into a dense one."""
    return None if gradient is None else tf.convert_to_tensor(gradient)


def first_copy(variable: Any) -> Any:
    """The `tf.Variable` that a Keras variable has on the first replica."""
    return getattr(variable._value, "_primary", variable._value)


def all_finite(tensors: Sequence[Any]) -> Any:
    # One pass over each tensor: a sum is finite only if all its terms are.
    sums = [tf.reduce_sum(tf.cast(t, tf.float32)) for t in tensors if t is not None]
    return tf.reduce_all(tf.math.is_finite(tf.stack(sums)))


def sum_over_replicas(structure: Any) -> Any:
    """Inside a replica: all-reduces a nest of tensors as one vector for each floating dtype."""
    context = tf.distribute.get_replica_context()
    if context.num_replicas_in_sync == 1:
        return structure
    tensors = [t if t.dtype.is_floating else _as_bytes(t) for t in tf.nest.flatten(structure)]
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        chosen = {index: t for index, t in enumerate(tensors) if t.dtype == dtype}
        total = context.all_reduce(
            "SUM", tf.concat([tf.reshape(t, [-1]) for t in chosen.values()], 0)
        )
        parts = tf.split(total, [t.shape.num_elements() for t in chosen.values()])
        for (index, tensor), part in zip(chosen.items(), parts, strict=True):
            tensors[index] = tf.reshape(part, tensor.shape)
    return tf.nest.map_structure(
        lambda total, term: total if term.dtype.is_floating else _from_bytes(total, term.dtype),
        tf.nest.pack_sequence_as(structure, tensors),
        structure,
    )


def _as_bytes(integers: Any) -> Any:
    """In float32, which every device can reduce, and in which sums of bytes are exact."""
    shifted = tf.bitwise.right_shift(tf.cast(integers, tf.int64)[..., None], _BYTE_SHIFTS)
    return tf.cast(tf.bitwise.bitwise_and(shifted, 255), tf.float32)


def _from_bytes(sums: Any, dtype: Any) -> Any:
    parts = tf.bitwise.left_shift(tf.cast(sums, tf.int64), _BYTE_SHIFTS)
    return tf.cast(tf.reduce_sum(parts, -1), dtype)


def wrapped_optimizers(optimizer: Any) -> Iterator[Any]:
    """`optimizer` and every optimizer inside it, outermost first."""
    if optimizer is not None:
        yield optimizer
        for name in ("inner_optimizer", "wrapped"):  # Loss scaling's, and the trust ratio's.
            yield from wrapped_optimizers(getattr(optimizer, name, None))
        for inner in getattr(optimizer, "optimizers", []):
            yield from wrapped_optimizers(inner)


@contextlib.contextmanager
def no_strategy() -> Generator[None, None, None]:
    """Hides the current strategy from the code inside."""
    graph = tf.compat.v1.get_default_graph()
    creators = graph._variable_creator_stack
    distribute_lib._push_per_thread_mode(distribute_lib._get_default_replica_mode())
    if tf.executing_eagerly():  # Or entering the scope again would mirror variables twice.
        graph._variable_creator_stack = []
    try:
        yield
    finally:
        graph._variable_creator_stack = creators
        distribute_lib._pop_per_thread_mode()


@contextlib.contextmanager
def eagerly() -> Generator[None, None, None]:
    """Steps out of any trace and replica, but stays in the strategy's scope."""
    if tf.executing_eagerly():
        yield
        return
    strategy = tf.distribute.get_strategy()
    with tf.init_scope(), no_strategy(), strategy.scope():
        yield


@contextlib.contextmanager
def acting_alone(optimizer: Any, variables: Sequence[Any]) -> Generator[None, None, None]:
    """Inside a replica: `optimizer` and `variables` touch nothing but this replica's copies."""
    with contextlib.ExitStack() as stack:
        optimizers = list(wrapped_optimizers(optimizer))
        for each in optimizers:
            stack.enter_context(patched(each, "_all_reduce_sum_gradients", list))
        # A TPU's replicas share one program, in which a variable already means the local copy.
        if not is_tpu(tf.distribute.get_strategy()):
            for variable in [*variables, *(optimizer.variables if optimizer else [])]:
                value = getattr(variable, "_value", None)
                if isinstance(value, tf.distribute.DistributedValues):
                    stack.enter_context(patched(variable, "_value", value._get()))
            stack.enter_context(no_strategy())
            alone = tf.distribute.get_strategy()
            for each in optimizers:
                stack.enter_context(patched(each, "_distribution_strategy", alone))
        yield


def apply_whole_gradient(
    optimizer: Any, apply: Callable[..., None], grads: Sequence[Any], variables: Any
) -> None:
    """Calls `apply` on the dense sum of all replicas' `grads`."""
    grads = [dense(gradient) for gradient in grads]
    if tf.distribute.get_strategy().num_replicas_in_sync == 1:
        apply(grads, variables)
        return
    variables = list(optimizer._trainable_variables if variables is None else variables)
    pairs = optimizer._all_reduce_sum_gradients(zip(grads, variables, strict=True))
    grads = [gradient for gradient, _ in pairs]
    with acting_alone(optimizer, optimizer._trainable_variables):
        # Keras's loss scaling looks for float16 overflow on the first replica only.
        tf.cond(all_finite(grads), lambda: apply(grads, variables), lambda: None)
