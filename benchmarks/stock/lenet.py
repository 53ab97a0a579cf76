from typing import Any

import keras
from keras import layers

from benchmarks.stock import StockNetwork
from model_zoo.common import mnist


class Stock(StockNetwork):
    def build_model(self) -> Any:
        settings = self.workload.model_settings
        stack = [keras.Input(mnist.SHAPE, dtype="uint8"), layers.Rescaling(1 / 255)]
        for filters in settings["filters"]:
            stack += [layers.Conv2D(filters, 5, activation="relu"), layers.MaxPooling2D()]
        return keras.Sequential(
            [
                *stack,
                layers.Flatten(),
                layers.Dense(settings["units"], activation="relu"),
                layers.Dropout(settings["dropout"]),
                layers.Dense(10, dtype="float32"),
            ]
        )
