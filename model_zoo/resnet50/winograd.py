"""A padded 3x3 convolution in 4x4 tiles of 36 products each, not 144 (Lavin and Gray, 2016).

With the batch and channels last, each transform is one matrix product along a side of the image.
"""

from typing import Any

import numpy as np
import tensorflow as tf

_TILE, _SPAN = 4, 6
_POINTS = (0, 1, -1, 2, -0.5)  # And infinity. These keep the rounding error low.


def pays_for(shape: Any) -> bool:
    """The transforms cost more than they save on large or tiny images, and with few channels."""
    _, height, width, channels = shape
    return height == width and 7 <= (height or 0) <= 32 and channels >= 128


def convolve(images: Any, kernel: Any) -> Any:
    """`tf.nn.conv2d(images, kernel, 1, "SAME")` for square images."""
    side, (channels, filters) = images.shape[1], kernel.shape[2:]
    tiles = -(-side // _TILE)
    size, each_tile = _SPAN * tiles, np.eye(tiles)
    # Both have a row for each point of each tile, and a column for each pixel of a side.
    windows = np.stack([np.eye(_SPAN, side, _TILE * tile - 1) for tile in range(tiles)])
    inward = np.einsum("kp,tkx->ptx", np.linalg.inv(_powers(_SPAN)), windows).reshape(size, side)
    outward = np.einsum("pk,tu->ptuk", _powers(_TILE), each_tile).reshape(size, -1)[:, :side]

    def constant(matrix: np.ndarray, copies: tuple[int, ...] = ()) -> Any:
        return tf.constant(np.tile(matrix, (*copies, 1, 1)), images.dtype)

    def swapped(x: Any, *leading: int) -> Any:
        return tf.transpose(tf.reshape(x, [*leading, -1]), [0, 2, 1, 3])

    kernel = constant(np.kron(_powers(3), _powers(3))) @ tf.reshape(kernel, [9, -1])
    x = constant(inward) @ tf.reshape(tf.transpose(images, [1, 2, 0, 3]), [side, -1])
    x = constant(inward, (size,)) @ tf.reshape(x, [size, side, -1])
    x = tf.reshape(swapped(x, _SPAN, tiles, _SPAN), [_SPAN**2, -1, channels])
    x = swapped(x @ tf.reshape(kernel, [_SPAN**2, channels, filters]), _SPAN, _SPAN, tiles)
    x = constant(outward.T, (size,)) @ tf.reshape(x, [size, size, -1])
    x = constant(outward.T) @ tf.reshape(x, [size, -1])
    return tf.transpose(tf.reshape(x, [side, side, -1, filters]), [2, 0, 1, 3])


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at each point."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])
