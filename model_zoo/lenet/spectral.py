"""An unpadded convolution as products of small matrices, by way of the Fourier transform.

For LeNet's second layer this takes a third of the multiplications. The batch is the last axis, so
each step is one matrix product on memory as it lies.
"""

from typing import Any

import numpy as np
import tensorflow as tf


def pooled_convolution(images: Any, kernel: Any) -> Any:
    """Convolution and 2x2 max pooling, with the batch first as usual."""
    flat = tf.reshape(images, [-1, images.shape[1:].num_elements()])
    convolved = _convolve(tf.reshape(tf.transpose(flat), [*images.shape[1:], -1]), kernel)
    rows, columns, filters, _ = convolved.shape
    pooled = tf.nn.max_pool2d(tf.reshape(convolved, [1, rows, columns, -1]), 2, 2, "VALID")
    shape = tf.TensorShape([rows // 2, columns // 2, filters])
    return tf.reshape(tf.transpose(tf.reshape(pooled, [shape.num_elements(), -1])), [-1, *shape])


def _convolve(images: Any, kernel: Any) -> Any:
    """From (height, width, channels, batch) to (height, width, filters, batch)."""
    (height, width), (tall, wide, channels, filters) = images.shape[:2], kernel.shape
    # At half-integer frequencies a real signal is exactly half as many complex numbers. They wrap
    # around with a change of sign, which no output of an unpadded convolution sees.
    count = (height + 1) // 2
    down = _waves((np.arange(count) + 0.5) / (2 * count), height)
    across = _waves(np.arange(width) / width, width)

    def along_height(size: int) -> Any:
        return tf.constant(_as_real(down[:, :size])[..., 0, :].reshape(-1, size), images.dtype)

    def along_width(size: int) -> Any:
        matrix = _as_real(across[:, :size]).reshape(2 * width, 2 * size)
        return tf.constant(np.tile(matrix, (count, 1, 1)), images.dtype)

    taps = np.einsum("ua,vb->uvab", down[:, :tall], across[:, :wide]).reshape(count * width, -1)
    taps = tf.constant(_as_real(taps.conj() / len(taps)).reshape(-1, tall * wide), images.dtype)
    blocks = tf.reshape(taps @ tf.reshape(kernel, [tall * wide, -1]), [-1, 2, 2, channels, filters])
    blocks = tf.reshape(tf.transpose(blocks, [0, 1, 4, 2, 3]), [-1, 2 * filters, 2 * channels])

    rows, columns = height - tall + 1, width - wide + 1
    x = along_height(height) @ tf.reshape(images, [height, -1])
    x = along_width(width) @ tf.reshape(x, [count, 2 * width, -1])
    x = blocks @ tf.reshape(x, [count * width, 2 * channels, -1])
    x = tf.matmul(along_width(columns), tf.reshape(x, [count, 2 * width, -1]), transpose_a=True)
    x = tf.matmul(along_height(rows), tf.reshape(x, [2 * count, -1]), transpose_a=True)
    return tf.reshape(x, [rows, columns, filters, -1])


def _waves(frequencies: np.ndarray, length: int) -> np.ndarray:
    return np.exp(-2j * np.pi * np.outer(frequencies, np.arange(length)))


def _as_real(matrix: np.ndarray) -> np.ndarray:
    """(rows, 2, 2, columns): each entry as the 2x2 matrix that multiplies (real, imaginary)."""
    return np.array([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]]).transpose(2, 0, 1, 3)
