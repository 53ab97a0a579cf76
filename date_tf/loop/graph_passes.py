"""Shortens TensorFlow's rewriting of a traced graph, which is much of a short run's start-up."""

import contextlib
from collections.abc import Generator

import tensorflow as tf
from tensorflow.python.eager import context

from date_tf.distribute.hardware import has_accelerator


@contextlib.contextmanager
def in_one_round() -> Generator[None, None, None]:
    """For functions called inside, leaves out the rewriting that makes a CPU's step no quicker.

    Every call of a function must be inside, since other options would rewrite it anew.
    """
    runtime = context.context()
    usual = runtime.function_call_options
    config = tf.compat.v1.ConfigProto.FromString(usual.config_proto_serialized)
    if not has_accelerator():
        rewriting = config.graph_options.rewrite_options
        rewriting.meta_optimizer_iterations = rewriting.ONE
        rewriting.disable_tfg_optimizer = True
        rewriting.layout_optimizer = rewriting.OFF
        rewriting.memory_optimization = rewriting.NO_MEM_OPT
    runtime.function_call_options = context.FunctionCallOptions(usual.executor_type, config)
    try:
        yield
    finally:
        runtime.function_call_options = usual
