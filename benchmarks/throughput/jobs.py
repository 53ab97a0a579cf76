"""The six workloads at their full size, on random data: speed does not depend on its values."""

import types
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from model_zoo import TrainingData, Workload
from model_zoo.gnmt.subwords import END
from model_zoo.ptb import corpus
from trainers.config import loading
from trainers.config.schema import Config
from trainers.runs import methods, models, precision, workloads

SENTENCE_LENGTH = 30
_CLASSES = 1000


class Job(NamedTuple):
    config: Config
    workload: Workload
    data: TrainingData

    def plan(self) -> methods.Plan:
        examples = max(self.config["num_examples"], self.config["batch_size"])
        return methods.make_plan(self.config, examples, None)

    def model(self) -> Any:
        """The zoo's model, compiled with DATE as the launcher would."""
        return models.build(self.workload, self.plan().optimizer, dtype())


def dtype() -> str:
    return precision.resolve("auto", tf.distribute.get_strategy())


def make(name: str, batch_size: int, steps: int = 1) -> Job:
    config = loading.load(name, flags={"batch_size": batch_size})
    workload: Any = workloads.make_workload(config)
    rng, count, settings = np.random.default_rng(0), steps * batch_size, workload.data_settings

    def batches(*parts: Any) -> Any:
        return tf.data.Dataset.from_tensor_slices(parts).batch(batch_size, drop_remainder=True)

    if config["workload"] == "ptb":
        marks = f"{corpus.END}\n{corpus.UNKNOWN}\n".encode()
        workload.assets = {"vocabulary.txt": marks + _numbered_lines(settings["vocabulary"] - 2)}
        ids = rng.integers(0, settings["vocabulary"], (2, count, settings["unroll"]), "int32")
        x, y = batches({"tokens": ids[0], "first": np.zeros(count, bool)}, ids[1]), None
    elif config["workload"] == "gnmt":
        workload.subwords = types.SimpleNamespace(size=settings["subwords"])
        ids = rng.integers(END + 1, settings["subwords"], (2, count, SENTENCE_LENGTH), "int32")
        pairs = batches(*ids).map(lambda source, target: {"source": source, "target": target})
        x, y = (lambda *_: pairs), None
    else:
        shape = (28, 28, 1)
        if config["workload"] == "resnet50":
            workload.assets = {"classes.txt": _numbered_lines(_CLASSES)}
            shape = (size := workload.model_settings["image_size"], size, 3)
        x, y = rng.integers(0, 256, (count, *shape), "uint8"), rng.integers(0, 10, count)
    return Job(config, workload, TrainingData(x, y, count))


def _numbered_lines(count: int) -> bytes:
    return "\n".join(map(str, range(count))).encode()
