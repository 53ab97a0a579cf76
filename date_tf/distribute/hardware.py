"""What there is to compute on."""

import os
import sys
from typing import Any

import keras
from keras.src.utils.module_utils import tensorflow as tf  # Imported on first use.


def is_tpu(strategy: Any) -> bool:
    return isinstance(strategy, tf.distribute.TPUStrategy | tf.distribute.experimental.TPUStrategy)


def has_accelerator() -> bool:
    if keras.backend.backend() == "tensorflow":  # Keras does not list its devices.
        names = [device.device_type for device in tf.config.list_logical_devices()]
    else:
        names = keras.distribution.list_devices()
    return any(name.upper().startswith(("GPU", "TPU")) for name in names)


def uses_onednn() -> bool:
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled

    return IsMklEnabled()


def usable_cores() -> int:
    """Those that this process may run on, which is how TensorFlow counts them too."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
