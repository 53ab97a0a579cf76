"""The zoo's networks as a user would write them from stock Keras layers.

Each module has a `Stock` for its workload. The tests check that the networks are the zoo's.
"""

import abc
import functools
import importlib
from typing import Any

from keras.src.trainers import data_adapters

from date_tf.inputs import autotuner
from model_zoo import TrainingData, Workload


class StockNetwork(abc.ABC):
    """By default the data, the loss and the order of the weights are the workload's own."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload

    @abc.abstractmethod
    def build_model(self) -> Any: ...

    def compile_arguments(self) -> dict[str, Any]:
        return self.workload.compile_arguments()

    def fit_arguments(self, data: TrainingData) -> dict[str, Any]:
        """What `model.fit` needs to train on the workload's data."""
        return {"x": data.x, "y": data.y, "batch_size": self.workload.batch_size, "callbacks": []}

    def copy_weights(self, model: Any, twin: Any) -> None:
        """Gives `twin`, which the workload built, the weights of `model`."""
        for source, target in zip(model.trainable_weights, twin.trainable_weights, strict=True):
            target.assign(source)


def spare_fit_the_autotuner() -> None:
    """Its stalls come by chance, and would count against `model.fit` alone."""
    # Kept from call to call, or the peer would pay for starting a new dataset each time.
    spared = functools.lru_cache(1)(autotuner.only_if_useful)
    for adapter in (data_adapters.ArrayDataAdapter, data_adapters.TFDatasetAdapter):
        adapter.get_tf_dataset = lambda self, original=adapter.get_tf_dataset: spared(
            original(self)
        )


def network_for(name: str, workload: Workload) -> StockNetwork:
    return importlib.import_module(f"{__name__}.{name}").Stock(workload)
