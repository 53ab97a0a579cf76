"""ResNet-50 on ImageNet, or on any folders of images."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

import date_tf
from model_zoo.common.classifier import ImageClassifier, predictions
from model_zoo.resnet50 import images, records
from model_zoo.resnet50.model import resnet
from model_zoo.workload import TrainingData

_CLASSES = "classes.txt"
_SCORING_BATCH = 256


class ImageNet(ImageClassifier):
    model_defaults = {"image_size": 224, "blocks": [3, 4, 6, 3], "width": 64, "l2": 1e-4}
    data_defaults = {"least_crop_area": 0.08}

    def make_assets(self) -> dict[str, bytes]:
        self._records.count("test")  # Better to fail now than after training.
        return {_CLASSES: "\n".join(self._records.classes()).encode()}

    def build_model(self) -> Any:
        return resnet(len(self.classes), **self.model_settings)

    def training_data(self) -> TrainingData:
        count, size = self._checked_records.count("train"), self.model_settings["image_size"]

        def epoch(index: int, first_step: int) -> Any:
            seed = int(np.random.default_rng([self.seed, index]).integers(2**31))
            skipped = first_step * self.batch_size

            def crop(position: Any, content: Any) -> Any:
                area = self.data_settings["least_crop_area"]
                return images.random_crop(content, size, area, tf.stack([seed, position]))

            numbered = self._records.read("train", seed, skipped).enumerate(skipped)
            steps = math.ceil(count / self.batch_size) - first_step
            batches = images.decoded(numbered, crop).batch(self.batch_size)
            return batches.apply(tf.data.experimental.assert_cardinality(steps))

        return TrainingData(epoch, None, count)

    def score(self, model: Any, split: str) -> float:
        def crop(_: Any, content: Any) -> Any:
            return images.central_crop(images.decode(content), self.model_settings["image_size"])

        examples = images.decoded(self._checked_records.read(split).enumerate(), crop)
        logs = date_tf.evaluate(model, examples.batch(_SCORING_BATCH), verbose=0, return_dict=True)
        return logs[self.metric]

    def serving_function(self, model: Any) -> tuple[Callable[..., dict[str, Any]], list[Any]]:
        def serve(raw: Any) -> dict[str, Any]:
            cropped = images.central_crop(raw, self.model_settings["image_size"])
            return predictions(model, cropped)

        return serve, [tf.TensorSpec([None, None, None, 3], tf.uint8, "images")]

    def raw_batches(self, split: str) -> Iterable[tuple[Any, Any]]:
        numbered = self._checked_records.read(split).enumerate()
        return images.decoded(numbered, lambda _, content: images.decode(content)).batch(1)

    @property
    def classes(self) -> list[str]:
        return self.assets[_CLASSES].decode().split("\n")

    @functools.cached_property
    def _records(self) -> records.Records:
        return records.find(self.data_dir, self.tune)

    @property
    def _checked_records(self) -> records.Records:
        if self._records.classes() != self.classes:
            raise ValueError(f"{self.data_dir} has other classes than the run was trained on.")
        return self._records


WORKLOAD = ImageNet
