from typing import Any

import keras
from keras import layers

from benchmarks.stock import StockNetwork
from model_zoo import TrainingData
from model_zoo.common.lstm import uniform
from model_zoo.ptb import Ptb


class Stock(StockNetwork):
    workload: Ptb

    def build_model(self) -> Any:
        settings, words = self.workload.model_settings, len(self.workload.vocabulary)
        units, scale = settings["units"], settings["init_scale"]
        shape = (self.workload.batch_size, self.workload.data_settings["unroll"])
        stack = [
            keras.Input(batch_shape=shape, dtype="int32"),
            layers.Embedding(words, units, uniform(scale)),
        ]
        for _ in range(settings["layers"]):
            lstm = layers.LSTM(
                units,
                kernel_initializer=uniform(scale),
                recurrent_initializer=uniform(scale),
                unit_forget_bias=False,
                return_sequences=True,
                stateful=True,
            )
            stack += [layers.Dropout(settings["dropout"]), lstm]
        softmax = layers.Dense(words, kernel_initializer=uniform(scale))
        return keras.Sequential([*stack, layers.Dropout(settings["dropout"]), softmax])

    def compile_arguments(self) -> dict[str, Any]:
        return {
            "loss": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            "loss_weights": float(self.workload.data_settings["unroll"]),  # A sum over time.
        }

    def fit_arguments(self, data: TrainingData) -> dict[str, Any]:
        windows = data.x.map(lambda inputs, labels: (inputs["tokens"], labels))
        return {"x": windows, "shuffle": False, "callbacks": [_FreshStateEachEpoch()]}

    def copy_weights(self, model: Any, twin: Any) -> None:
        for source, target in zip(model.trainable_weights, twin.trainable_weights, strict=True):
            target.assign(source.numpy().T if target is twin.softmax.kernel else source)


class _FreshStateEachEpoch(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for layer in self.model.layers:
            if isinstance(layer, layers.LSTM):
                layer.reset_state()
