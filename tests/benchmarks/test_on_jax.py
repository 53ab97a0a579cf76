"""The JAX benchmark has no TensorFlow, so it spells out the zoo's shapes."""

import keras
import pytest

from benchmarks.on_jax import shapes
from benchmarks.throughput import jobs


@pytest.mark.parametrize("name", ["resnet50", "gnmt"])
def test_the_shapes_are_the_zoos(name):
    with keras.StatelessScope(initialize_variables=False):
        weights = jobs.make(name, 1).workload.build_model().trainable_weights
    assert sorted(getattr(shapes, name)()) == sorted(tuple(weight.shape) for weight in weights)
