"""The contenders, by the names that the tables give them."""

from typing import Any


def on_keras(name: str) -> Any:
    import keras

    import date_tf

    if name.startswith("DATE over "):
        base = on_keras(name.removeprefix("DATE over "))
        return date_tf.DATE(base, base_batch_size=256, batch_size=8192, base_steps=10**6)
    return {
        "momentum": lambda: keras.optimizers.SGD(0.01, momentum=0.9),
        "Adam": keras.optimizers.Adam,
        "SOAP": date_tf.SOAP,
        "LARS": lambda: date_tf.LARS(weight_decay=1e-4),
    }[name]()


def on_optax(name: str) -> Any:
    import optax

    def kernels(weights: list[Any]) -> list[bool]:
        """Our LARS spares the other weights, so Optax's does too."""
        return [weight.ndim > 1 for weight in weights]

    return {
        "`optax.lars`": optax.lars(1.0, 1e-4, weight_decay_mask=kernels, trust_ratio_mask=kernels),
        "`optax.lamb`": optax.lamb(1e-3),
    }[name]
