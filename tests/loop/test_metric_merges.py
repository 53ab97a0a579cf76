import keras
import pytest
import tensorflow as tf
import toys

from date_tf.inputs import sources
from date_tf.loop import layout, metric_merges
from date_tf.loop.metric_merges import Merge


def merges_of(metric):
    model = toys.classifier()
    model.compile(loss=model.loss, metrics=[metric])
    source = sources.make_source(*toys.data(), batch_size=16)
    return metric_merges.find(layout.build(model, source), source.first_batch, training=False)


class Keeping(keras.metrics.Metric):
    def __init__(self, dtype, update):
        super().__init__()
        self.kept, self.update = self.add_variable((), "zeros", dtype), update

    def update_state(self, labels, outputs, sample_weight=None):
        self.kept.assign(self.update(self.kept.value))

    def result(self):
        return self.kept


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "float32", "float64"])
def test_each_kind_of_update_is_told_apart(dtype):
    for update, expected in [
        (lambda old: old + 300, Merge.SUM),
        (lambda old: tf.maximum(old, 300), Merge.GREATEST),
        (lambda old: tf.minimum(old, 300), Merge.LEAST),
        (lambda old: old * 0 + 300, Merge.MEAN),
    ]:
        assert merges_of(Keeping(dtype, update))[-1] is expected


@pytest.mark.parametrize("gain", [1e15, float("nan")])
def test_a_sum_of_odd_values_is_still_a_sum(gain):
    assert merges_of(Keeping("float32", lambda old: old + gain))[-1] is Merge.SUM


def test_a_metric_that_stores_examples_cannot_be_shared_by_replicas():
    class Store(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="store")
            self.labels = self.add_variable((100,), "zeros", "int32")
            self.count = self.add_variable((), "zeros", "int32", name="count")

        def update_state(self, labels, outputs, sample_weight=None):
            places = self.count + tf.range(tf.size(labels))[:, None]
            self.labels.assign(tf.tensor_scatter_nd_update(self.labels.value, places, labels))
            self.count.assign_add(tf.size(labels))

        def result(self):
            return self.count

    with pytest.raises(ValueError, match="Replicas cannot share store/count"):
        merges_of(Store())
