"""What there is to compute on."""

import os
import sys
from typing import Any

import tensorflow as tf


def is_tpu(strategy: Any) -> bool:
    return isinstance(strategy, tf.distribute.TPUStrategy | tf.distribute.experimental.TPUStrategy)


def has_accelerator() -> bool:
    return any(device.device_type in ("GPU", "TPU") for device in tf.config.list_logical_devices())


def usable_cores() -> int:
    """Those that this process may run on, which is how TensorFlow counts them too."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
