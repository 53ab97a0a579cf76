"""Matrix products in the shapes that a CPU runs quickest."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from date_tf.distribute.hardware import has_accelerator, uses_onednn

type Multiplier = Callable[[Any], Any]

# When 1/rows + 1/width reaches this, oneDNN reads the kernel where it lies, without repacking it.
_IN_PLACE = 0.0038
# Rows of such a width then compete for the same few lines of the cache, which halves the speed.
_COLLIDING_WIDTH = 512
_CACHE_LINE = 16
# With fewer rows, fetching the kernel from memory takes all the time anyway.
_FEWEST_ROWS = 8
# Panels repay their making up to this many rows, for a kernel of at least this many weights.
_MOST_ROWS_FOR_PANELS = 12
_LARGE_KERNEL = 2**22


def multiplier(kernel: Any, rows: Any) -> Multiplier:
    """`lambda matrix: matrix @ kernel`, prepared once for matrices of about `rows` rows."""
    kernel = tf.convert_to_tensor(kernel)
    width = kernel.shape[1]
    if width % _COLLIDING_WIDTH or kernel.dtype != tf.float32 or has_accelerator():
        return lambda matrix: tf.matmul(matrix, kernel)
    collides = (rows >= _FEWEST_ROWS) & (rows <= int(1 / (_IN_PLACE - 1 / width)))
    # Neither padding by nothing nor a slice of everything makes a copy.
    spaced = tf.pad(kernel, [[0, 0], [0, _CACHE_LINE * tf.cast(collides, tf.int32)]])
    return lambda matrix: tf.slice(tf.matmul(matrix, spaced), [0, 0], [-1, width])


def loop_multiplier(kernel: Any, rows: Any, transposed: bool = False) -> Multiplier:
    """A `multiplier` by the kernel or its transpose, for enough products to repay a transpose."""
    if kernel.dtype != tf.bfloat16 or has_accelerator():
        return multiplier(tf.transpose(kernel) if transposed else kernel, rows)
    # oneDNN repacks a bfloat16 kernel for every product, and does so sooner column by column.
    columns = kernel if transposed else tf.transpose(kernel)
    return lambda matrix: tf.matmul(matrix, columns, transpose_b=True)


def training_multiplier(kernel: Any, rows: Any, transposed: bool = False) -> Multiplier:
    """A `loop_multiplier` that no export may hold: without oneDNN it can be five times slower.

    oneDNN walks down a kernel one cache line wide. A few rows give it too little work to hide
    those jumps, so each such panel of columns is first made contiguous.
    """
    depth, width = kernel.shape[::-1] if transposed else kernel.shape
    on_onednn = uses_onednn() and kernel.dtype == tf.float32 and not has_accelerator()
    if not on_onednn or width % _CACHE_LINE or depth * width < _LARGE_KERNEL:
        return loop_multiplier(kernel, rows, transposed)

    def in_panels() -> Any:
        if transposed:
            panels = tf.transpose(tf.reshape(kernel, [-1, _CACHE_LINE, depth]), [0, 2, 1])
        else:
            panels = tf.transpose(tf.reshape(kernel, [depth, -1, _CACHE_LINE]), [1, 0, 2])
        return tf.reshape(panels, [depth, width])  # XLA wants one shape from both branches.

    def times_panels(matrix: Any) -> Any:
        products = tf.matmul(matrix[None], tf.reshape(laid_out, [-1, depth, _CACHE_LINE]))
        return tf.reshape(tf.transpose(products, [1, 0, 2]), [-1, width])

    few = (rows > 1) & (rows <= _MOST_ROWS_FOR_PANELS)
    laid_out = tf.cond(few, in_panels, lambda: tf.transpose(kernel) if transposed else kernel)
    times_whole = multiplier(laid_out, tf.where(few, 0, rows))
    return lambda matrix: tf.cond(few, lambda: times_panels(matrix), lambda: times_whole(matrix))


def project(inputs: Any, kernel: Any) -> Any:
    """`inputs @ kernel` as one product, where TensorFlow would run one for each leading index."""
    matrix = flat(inputs)
    product = multiplier(kernel, tf.shape(matrix)[0])(matrix)
    shaped = tf.reshape(product, tf.concat([tf.shape(inputs)[:-1], [kernel.shape[1]]], 0))
    return tf.ensure_shape(shaped, [*inputs.shape[:-1], kernel.shape[1]])


def flat(tensor: Any) -> Any:
    return tf.reshape(tensor, [-1, tensor.shape[-1]])
