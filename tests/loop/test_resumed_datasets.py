import random

import pytest
import tensorflow as tf

from date_tf.inputs.dataset_source import DatasetSource


def rows(seed=None):
    numbers = tf.data.Dataset.range(12)
    return numbers if seed is None else numbers.shuffle(12, seed)


def drawn(when_called):
    rng = random.Random(1)

    def when_read():
        yield from rng.sample(range(12), 12)

    make = (lambda: iter(rng.sample(range(12), 12))) if when_called else when_read
    return tf.data.Dataset.from_generator(make, output_signature=tf.TensorSpec((), tf.int64))


PIPELINES = {
    "drawn when called": lambda: drawn(when_called=True),
    "drawn when read": lambda: drawn(when_called=False),
    "two shuffles": lambda: rows(1).map(tf.negative).shuffle(4, 2),
    "repeated": lambda: rows(1).repeat(2),
    "cut from an endless one": lambda: rows(1).repeat().take(20),
    "joined": lambda: rows(1).concatenate(rows(2)),
    "cached between shuffles": lambda: rows(1).cache().shuffle(4, 2),
    "read twice": lambda: tf.data.Dataset.zip(*[rows(1)] * 2).map(tf.subtract),
    "inside a function": lambda: (lambda inner: rows().take(2).flat_map(lambda _: inner))(rows(1)),
    "sampled": lambda: tf.data.Dataset.sample_from_datasets(
        [rows(1), rows(2)], seed=3, rerandomize_each_iteration=True
    ),
}


@pytest.mark.parametrize("first_pass", [0, 2])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_resumed_pass_has_the_order_of_an_unbroken_run(name, first_pass):
    def passes(start, offset):
        source = DatasetSource(PIPELINES[name]().batch(4), None, None, True)
        source.first_pass = first_pass
        for index in range(start, 6):
            yield [batch["x"].numpy().tolist() for batch in source.open(index, offset)]
            offset = 0

    *_, fifth, sixth = passes(first_pass, 0)
    assert fifth != sixth
    assert list(passes(4, 1)) == [fifth[1:], sixth]


@pytest.mark.parametrize(
    ("pipeline", "first_pass", "passes_read"),
    [
        (lambda data: data.shuffle(12, 1), 0, 2),
        (lambda data: data.repeat(2).shuffle(24, 1), 0, 4),
        (lambda data: data.shuffle(12, 1).repeat(2), 40, 4),
    ],
)
def test_earlier_passes_are_not_read_again_without_need(pipeline, first_pass, passes_read):
    read = tf.Variable(0)
    counted = rows().map(lambda row: row + 0 * tf.cast(read.assign_add(1), tf.int64))
    source = DatasetSource(pipeline(counted).batch(4), None, None, True)
    source.first_pass = first_pass
    assert list(source.open(40, 0))
    assert 12 <= read <= 12 * passes_read
