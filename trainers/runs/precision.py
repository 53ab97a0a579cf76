"""Picks bfloat16 where the hardware has it."""

import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from date_tf.distribute.hardware import is_tpu

_CPU_INFO = Path("/proc/cpuinfo")


def resolve(precision: str, strategy: Any) -> str:
    if precision != "auto":
        return precision
    return "bfloat16" if is_tpu(strategy) or _has_bfloat16() else "float32"


def policy(precision: str) -> str:
    return precision if precision == "float32" else f"mixed_{precision}"


def _has_bfloat16() -> bool:
    if gpus := tf.config.get_visible_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        return all(each.get("compute_capability", (0, 0)) >= (8, 0) for each in details)
    # Only oneDNN's kernels use the instructions.
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" or not _CPU_INFO.exists():
        return False
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(_CPU_INFO.read_text().split())
