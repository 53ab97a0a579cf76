"""Training images a second from TFRecord shards, beside the pipeline of `tf-models-official`."""

import functools
import importlib.util
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.throughput.turns import Clock, Row, header, race
from trainers.config import loading
from trainers.startup import start_tensorflow

_SHARDS, _SHARD_IMAGES, _BATCH_SIZE, _BATCHES = 16, 400, 128, 12


def rows(turns: int) -> Iterator[str]:
    if importlib.util.find_spec("official") is None:
        yield "Skipped: the peer needs the `official` extra."
        return
    yield header("images/s")
    with tempfile.TemporaryDirectory() as folder:
        _write_shards(folder)
        contenders = {f.__name__: functools.partial(_read, f, folder) for f in (_ours, _official)}
        yield str(Row("500x375 JPEGs", "`tf-models-official`", *race(contenders, turns).values()))


def _write_shards(folder: str) -> None:
    start_tensorflow()
    import numpy as np
    import tensorflow as tf
    from PIL import Image

    # Enlarged noise compresses to about the size of an ImageNet photograph.
    noise = np.random.default_rng(0).integers(0, 256, (94, 125, 3), "uint8")
    Image.fromarray(noise).resize((500, 375)).save(stream := io.BytesIO(), "JPEG", quality=90)
    example = tf.train.Example()
    example.features.feature["image/encoded"].bytes_list.value.append(stream.getvalue())
    example.features.feature["image/class/label"].int64_list.value.append(1)
    for shard in range(_SHARDS):
        with tf.io.TFRecordWriter(f"{folder}/train-{shard:05}-of-{_SHARDS:05}") as writer:
            for _ in range(_SHARD_IMAGES):
                writer.write(example.SerializeToString())


def _read(pipeline: Callable[[str], Any], folder: str, clock: Clock) -> None:
    start_tensorflow()
    dataset = pipeline(folder)
    while True:
        clock.begin()
        batches = iter(dataset)
        clock.end(sum(len(labels) for _, labels in itertools.islice(batches, _BATCHES)))
        # Or it would read ahead in the other's turn. Untimed, since the autotuner can stall it.
        del batches


def _ours(folder: str) -> Any:
    from trainers.runs.workloads import make_workload

    flags = {"data_dir": folder, "batch_size": _BATCH_SIZE}
    workload = make_workload(loading.load("resnet50", flags=flags))
    workload.assets = {"classes.txt": "\n".join(map(str, range(1000))).encode()}
    return workload.training_data().x(0, 0)


def _official(folder: str) -> Any:
    from official.vision.configs.image_classification import image_classification_imagenet
    from official.vision.tasks.image_classification import ImageClassificationTask

    task = image_classification_imagenet().task
    data = task.train_data
    data.input_path, data.global_batch_size = f"{folder}/train-*", _BATCH_SIZE
    data.shuffle_buffer_size = 4096  # As ours.
    return ImageClassificationTask(task).build_inputs(data)
