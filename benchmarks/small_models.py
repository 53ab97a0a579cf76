"""Classifiers of 16x16 images that are not in the zoo."""

from typing import Any

NAMES = ("perceptron", "convolutions", "gru", "transformer")
LONG_LSTM = "long_lstm"  # It takes too long for the cases with small batches.
_EXAMPLES = 16_384


def data() -> tuple[Any, Any]:
    import numpy as np

    rng = np.random.default_rng(0)
    return 255 * rng.random((_EXAMPLES, 16, 16), "float32"), rng.integers(0, 10, _EXAMPLES)


def date(batch_size: int, epochs: int) -> Any:
    """Adam, scaled up for a run on `data`."""
    import keras

    import date_tf

    plan = {"batch_size": batch_size, "epochs": epochs, "num_examples": _EXAMPLES}
    return date_tf.DATE(keras.optimizers.Adam(), base_batch_size=64, **plan)


def compiled(name: str, optimizer: Any) -> Any:
    import keras
    from keras import layers

    inputs = keras.Input((16, 16))
    x = layers.Rescaling(1 / 255)(inputs)
    if name == "perceptron":
        x = layers.Dense(256, "relu")(layers.Dense(256, "relu")(layers.Flatten()(x)))
    elif name == "convolutions":
        x = layers.Reshape((16, 16, 1))(x)
        for filters in (16, 32):
            x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, activation="relu")(x))
    elif name == "gru":
        x = layers.GRU(48)(x)
    elif name == LONG_LSTM:
        x = layers.LSTM(64)(layers.Reshape((128, 2))(x))
    else:
        x = layers.Dense(32)(x)
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, "relu")(x)))
    model = keras.Model(inputs, layers.Dense(10, "softmax")(layers.Flatten()(x)))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model
