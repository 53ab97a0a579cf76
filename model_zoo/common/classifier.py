"""The loss, export and scoring of an image classifier."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from date_tf.patching import patched
from model_zoo.workload import Workload


class ImageClassifier(Workload):
    """Its model takes raw `uint8` images and returns float32 logits."""

    def compile_arguments(self) -> dict[str, Any]:
        return {
            "loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            "metrics": [keras.metrics.SparseCategoricalAccuracy("accuracy")],
        }

    def serving_function(self, model: Any) -> tuple[Callable[..., dict[str, Any]], list[Any]]:
        spec = tf.TensorSpec(model.input_shape, tf.uint8, "images")
        return lambda images: predictions(model, images), [spec]

    def raw_batches(self, split: str) -> Iterable[tuple[Any, Any]]:
        """Images as a client would send them, with their labels."""
        return tf.data.Dataset.from_tensor_slices(self.arrays(split)).batch(256)

    def score_export(self, export: Any, split: str) -> float:
        hits = [
            export.serve(images)["classes"].numpy() == np.asarray(labels)
            for images, labels in self.raw_batches(split)
        ]
        return float(np.concatenate(hits).mean())


def predictions(model: Any, images: Any) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        for layer in model._flatten_layers():
            if isinstance(layer, keras.layers.Conv2D):
                convolve = functools.partial(_convolve, layer, layer.convolution_op)
                stack.enter_context(patched(layer, "convolution_op", convolve))
        logits = model(images, training=False)
    return {"classes": tf.argmax(logits, -1), "probabilities": tf.nn.softmax(logits)}


def _convolve(layer: Any, usual: Callable[..., Any], images: Any, kernel: Any) -> Any:
    """oneDNN takes hundreds of times longer over a lone image, but leaves `Conv` to TensorFlow."""
    kernel = tf.convert_to_tensor(kernel)

    def alone() -> Any:
        strides, padding = [1, *layer.strides, 1], layer.padding.upper()
        return tf.raw_ops.Conv(
            input=images,
            filter=kernel,
            strides=strides,
            padding=padding,
            dilations=[1, *layer.dilation_rate, 1],
        )

    return tf.cond(tf.shape(images)[0] == 1, alone, lambda: usual(images, kernel))
