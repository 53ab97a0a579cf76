"""Keeps `tf.data`'s autotuner from stalling the end of a pass.

Its thread can miss the signal to stop, above all on few cores. Dropping the iterator then blocks
until the thread next wakes: for up to the iterator's age, or a minute.
"""

from typing import Any

import tensorflow as tf

from date_tf.distribute import hardware

# Without the autotuner, `AUTOTUNE` means a thread for each core, up to this many.
_UNTUNED_THREADS = 16


def switched_off(dataset: Any) -> Any:
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def only_if_useful(dataset: Any) -> Any:
    """Leaves it on where it could use more cores, or where the dataset's options ask for it."""
    if dataset.options().autotune.enabled or hardware.usable_cores() > _UNTUNED_THREADS:
        return dataset
    return switched_off(dataset)
