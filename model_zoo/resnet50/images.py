"""Decodes and crops images. Greyscale, CMYK and misnamed files all come out as RGB."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

_CENTRAL_FRACTION = 0.875
# Opening a dataset costs nearly as much as decoding an image, so this many share one.
_GROUP_SIZE = 16


def decode(content: Any) -> Any:
    return tf.ensure_shape(tf.io.decode_image(content, 3, expand_animations=False), [None, None, 3])


def central_crop(images: Any, size: int) -> Any:
    """The middle of one image or of a batch, as `size` x `size`."""
    height, width = tf.shape(images)[-3], tf.shape(images)[-2]
    side = tf.cast(
        tf.math.ceil(_CENTRAL_FRACTION * tf.cast(tf.minimum(height, width), tf.float32)), tf.int32
    )
    top, left = (height - side) // 2, (width - side) // 2
    return _resize(images[..., top : top + side, left : left + side, :], size)


def random_crop(content: Any, size: int, least_area: float, seed: Any) -> Any:
    """A random resized crop and flip. Of a JPEG, only the crop is decoded."""

    def window(shape: Any) -> Any:
        begin, extent, _ = tf.image.stateless_sample_distorted_bounding_box(
            shape,
            tf.zeros([1, 0, 4]),
            seed,
            min_object_covered=0.0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(least_area, 1.0),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        return tf.concat([begin[:2], extent[:2]], 0)

    def from_jpeg() -> Any:
        return tf.io.decode_and_crop_jpeg(content, window(tf.io.extract_jpeg_shape(content)), 3)

    def from_other() -> Any:
        image = decode(content)
        return tf.image.crop_to_bounding_box(image, *tf.unstack(window(tf.shape(image)), 4))

    image = _resize(tf.cond(tf.io.is_jpeg(content), from_jpeg, from_other), size)
    return tf.image.stateless_random_flip_left_right(image, seed + [0, 2**32])


def decoded(records: Any, read: Callable[[Any, Any], Any]) -> Any:
    """`(image, label)` for each record in order, by `read(position, content)`.

    TensorFlow's decoding errors do not say which file is at fault. So a failure leaves a gap in
    its group of records, and the record that belongs there is reported by its name.
    """

    def decode_group(positions: Any, group: dict[str, Any]) -> Any:
        size = tf.size(positions, tf.int64)
        found = (
            tf.data.Dataset.from_tensor_slices((tf.range(size), positions, group["content"]))
            .map(lambda place, position, content: (place, read(position, content)))
            .ignore_errors()
        )
        spec = found.element_spec[1]
        blank = tf.zeros([side or 0 for side in spec.shape], spec.dtype)
        beyond = tf.data.Dataset.from_tensors((size, blank))  # It shows a gap at the very end.

        def labelled(expected: Any, arrival: tuple[Any, Any]) -> tuple[Any, Any]:
            place, image = arrival
            label = tf.cond(
                place == expected,
                lambda: group["label"][expected],
                lambda: tf.numpy_function(_complain, [group["name"][expected]], tf.int32),
            )
            return image, tf.ensure_shape(label, [])

        return found.concatenate(beyond).take(size).enumerate().map(labelled)

    return records.batch(_GROUP_SIZE).interleave(
        decode_group,
        block_length=_GROUP_SIZE,
        num_parallel_calls=tf.data.AUTOTUNE,
        deterministic=True,
    )


def _complain(name: bytes) -> None:
    raise ValueError(f"{name.decode()} is corrupt, or is not an image.")


def _resize(images: Any, size: int) -> Any:
    return tf.cast(tf.image.resize(images, [size, size]) + 0.5, tf.uint8)
