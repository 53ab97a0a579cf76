"""Arithmetic that keeps float32's precision, whatever the model's type and the device.

An accelerator's float32 product rounds its operands: to 11 bits on a recent GPU, and to 8 on a TPU.
TensorFlow can turn that off only for the whole process, which would slow the model too.
"""

from typing import Any

import keras
from keras import ops

from date_tf.distribute.hardware import has_accelerator

_BFLOAT16_BITS = -(2**16)


def widened(tensor: Any) -> Any:
    """In float32 at least."""
    return ops.cast(tensor, keras.backend.result_type(tensor.dtype, "float32"))


def product(subscripts: str, left: Any, right: Any) -> Any:
    """`einsum` of two float32 tensors, as exact on any device as on a CPU."""
    if not has_accelerator():
        return ops.einsum(subscripts, left, right)
    lefts, rights = _parts(left), _parts(right)
    # Smallest first. The three pairs left out are below float32's own rounding.
    pairs = (2, 0), (1, 1), (0, 2), (1, 0), (0, 1), (0, 0)
    return sum(ops.einsum(subscripts, lefts[i], rights[j]) for i, j in pairs)


def _parts(tensor: Any) -> tuple[Any, Any, Any]:
    """Three tensors that add up to it, each with 8 of its 24 bits."""
    first = _leading_bits(tensor)
    rest = tensor - first
    second = _leading_bits(rest)
    return first, second, rest - second


def _leading_bits(tensor: Any) -> Any:
    # By a mask, since XLA may drop a cast to bfloat16 and back.
    return ops.view(ops.bitwise_and(ops.view(tensor, "int32"), _BFLOAT16_BITS), "float32")
