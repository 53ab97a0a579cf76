from typing import Any

import keras
from keras import layers

from benchmarks.stock import StockNetwork
from model_zoo.common import mnist
from model_zoo.mnist_lstm import standardising


class Stock(StockNetwork):
    def build_model(self) -> Any:
        settings = self.workload.model_settings
        return keras.Sequential(
            [
                keras.Input(mnist.SHAPE, dtype="uint8"),
                standardising(),
                layers.Reshape(mnist.SHAPE[:2]),
                layers.Dense(settings["units"], use_bias=False),
                layers.LSTM(settings["units"]),
                layers.Dropout(settings["dropout"]),
                layers.Dense(10, dtype="float32"),
            ]
        )
