"""The optimizers on Keras's JAX backend. Nothing here imports TensorFlow."""

import os


def start_jax() -> None:
    os.environ["KERAS_BACKEND"] = "jax"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share one GPU.


def device_megabytes() -> int:
    """The peak so far. A CPU keeps no count, and gives 0."""
    import jax

    return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) >> 20
