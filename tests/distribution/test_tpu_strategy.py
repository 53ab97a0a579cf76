"""A real `TPUStrategy` on devices that do not exist: a step can be traced, but not run."""

import re
import types
from unittest import mock

import keras
import pytest
import tensorflow as tf
import toys
from tensorflow.python.compiler.mlir import mlir

import date_tf
from date_tf.loop.steps import Steps

HOST = "/job:localhost/replica:0/task:0/device"


@pytest.fixture
def strategy():
    cores, resolver = [types.SimpleNamespace(name=f"{HOST}:TPU:{i}") for i in (0, 1)], mock.Mock()
    metadata = tf.tpu.experimental.TPUSystemMetadata(2, 1, 2, None, cores)
    resolver.get_tpu_system_metadata.return_value = metadata
    return tf.distribute.TPUStrategy(resolver)


def tpu_program(run):
    """The graph that `run` traces, after TensorFlow's rewriting for a TPU."""
    with (
        mock.patch.object(Steps, "run", autospec=True, side_effect=Steps.run) as spy,
        pytest.raises(tf.errors.InvalidArgumentError, match="No OpKernel .* 'TPU"),
    ):
        run()
    (traced,) = spy.call_args.args[0]._run.args
    graph = mlir.convert_function(traced, pass_pipeline="")
    devices = ", ".join(f'"{HOST}:{name}"' for name in ("CPU:0", "TPU:0", "TPU:1", "TPU_SYSTEM:0"))
    graph = graph.replace("attributes {", f"attributes {{tf.devices = [{devices}], ", 1)
    return mlir.run_pass_pipeline(graph, "tf-replicated-clustering-bridge-v2")


@pytest.mark.parametrize("run", [date_tf.fit, date_tf.evaluate])
def test_a_step_is_one_tpu_program_with_one_reduction(run, strategy):
    with strategy.scope():
        normalise = keras.layers.Normalization(mean=1.0, variance=2.0)
        model = toys.classifier(
            None, toys.dropout, keras.layers.BatchNormalization, lambda: normalise
        )
        model.compile(model.optimizer, model.loss, metrics=[toys.Extremes()])
    program = tpu_program(lambda: run(model, *toys.data(), batch_size=16, verbose=0))
    assert program.count("tf_device.cluster_func") == program.count("tf.CrossReplicaSum") == 1
    assert not re.search(r"f64>|HostCompute", program)  # A TPU has no float64.
