"""Starts TensorFlow quietly, and sets its threads."""

import contextlib
import logging
import os
import platform
import sys
import tempfile


def start_tensorflow(cpu_only: bool = False) -> None:
    """Imports TensorFlow and lets it look for devices. It initialises none of them."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if platform.machine() in ("x86_64", "AMD64"):
        # TensorFlow leaves oneDNN off on many CPUs where it makes convolutions much faster.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if cpu_only:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"

    # Its first messages are written before any log level applies.
    sys.stderr.flush()
    screen = os.dup(2)
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), 2)
        try:
            import tensorflow as tf

            tf.config.list_physical_devices()
        finally:
            sys.stderr.flush()
            os.dup2(screen, 2)
            os.close(screen)
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)


def share_cores(share: float) -> None:
    """Gives each operation this share of the cores, unless the threads are already settled."""
    import tensorflow as tf

    from date_tf.distribute.hardware import usable_cores

    if share < 1 and "TF_NUM_INTRAOP_THREADS" not in os.environ:
        threads = max(round(share * usable_cores()), 1)
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(threads)
