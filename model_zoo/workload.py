"""What the launcher needs from a model and its data."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import keras
import tensorflow as tf
from keras.src.trainers.compile_utils import get_metric
from keras.src.utils.naming import get_object_name

import date_tf
from date_tf.inputs.arrays import as_arrays, rows_of
from date_tf.inputs.sources import make_source
from model_zoo import serving


@dataclasses.dataclass
class TrainingData:
    """`x` and `y` for `date_tf.fit`. `steps_per_epoch` is for data that drops its remainder."""

    x: Any
    y: Any
    num_examples: int
    steps_per_epoch: int | None = None


@dataclasses.dataclass
class Workload(abc.ABC):
    """A model, its data and its metric. It says nothing about strategies or schedules.

    For data that fits in memory, write `build_model` and `load`, and set `loss` and `metric`.
    Override the other methods to stream data, or to score or serve in another way.

    Attributes:
        model_settings: `model_defaults`, updated from the config's `model`.
        data_settings: `data_defaults`, updated from the config's `data`.
        data_dir: The `--data_dir`, if one was given.
        batch_size: The run's global batch size.
        seed: The run's seed.
        tune: Whether settings are being chosen, so that `"validation"` must be held out.
        assets: What `make_assets` made when the run began.
    """

    loss: ClassVar[Any] = None
    metric: ClassVar[Any] = "accuracy"
    has_validation: ClassVar[bool] = False
    drops_remainder: ClassVar[bool] = False
    model_defaults: ClassVar[dict[str, Any]] = {}
    data_defaults: ClassVar[dict[str, Any]] = {}

    model_settings: dict[str, Any]
    data_settings: dict[str, Any]
    data_dir: str | None
    batch_size: int
    seed: int = 0
    tune: bool = False
    assets: dict[str, bytes] = dataclasses.field(default_factory=dict)

    @property
    def metric_name(self) -> str:
        return _name_of(self._as_given("metric"))

    @functools.cached_property
    def higher_is_better(self) -> bool:
        """False for a loss and for Keras's errors. Set it for an error of your own."""
        name, column = f"_{self.metric_name}", keras.KerasTensor((None, 1))
        compiled = filter(None, keras.tree.flatten(self.compile_arguments().get("metrics")))
        # With several outputs, Keras puts the output's name before the metric's.
        named = [
            get_metric(m, column, column) for m in compiled if name.endswith(f"_{_name_of(m)}")
        ]
        is_error = any(getattr(metric, "_direction", None) == "down" for metric in named)
        return not (is_error or name.endswith("_loss"))

    @abc.abstractmethod
    def build_model(self) -> Any:
        """A built Keras model. It may use `assets`, but must not need the data."""

    def load(self, split: str) -> tuple[Any, Any]:
        """`(x, y)` of `"train"` or `"test"`, and of `"validation"` if `has_validation`."""
        raise NotImplementedError(f"{type(self).__name__} must define `load(self, split)`.")

    def make_assets(self) -> dict[str, bytes]:
        """Files derived from the training data, such as a vocabulary. The run folder keeps them."""
        return {}

    def compile_arguments(self) -> dict[str, Any]:
        """What `model.compile` gets beside the optimizer."""
        metrics = None if self.metric == "loss" else [self._as_given("metric")]
        return {"loss": self._as_given("loss"), "metrics": metrics}

    def training_data(self) -> TrainingData:
        x, y = map(as_arrays, self.arrays("train"))
        return TrainingData(x, y, len(tf.nest.flatten(x)[0]))

    def score(self, model: Any, split: str) -> float:
        """The metric of a compiled model on `"validation"` or `"test"`."""
        logs = date_tf.evaluate(model, *self.arrays(split), verbose=0, return_dict=True)
        return logs[self.metric_name]

    def serving_function(self, model: Any) -> tuple[Callable[..., dict[str, Any]], list[Any]]:
        """The function to export, which returns named tensors, and its arguments' specs."""
        inputs = serving.declared_inputs(model)
        if inputs is None:
            data = self.training_data()
            inputs = make_source(data.x, data.y, batch_size=None).spec["x"]
        return serving.function_of(model, inputs)

    def resources(self) -> list[Any]:
        """What the serving function uses beside the model, such as lookup tables."""
        return []

    def traced(self, model: Any) -> Any:
        """The serving function as a graph, in float32 and with `model`'s present weights."""
        if model.compute_dtype != "float32":
            twin = self._float32_twin
            twin.set_weights(model.get_weights())
            model = twin
        return self._traced_once(model)

    def load_export(self, path: str) -> Any:
        return tf.saved_model.load(path)

    def score_export(self, export: Any, split: str) -> float:
        """The metric of the outputs that a loaded SavedModel's `serve` gives."""
        model = self.build_model()
        model.compile(optimizer=None, **self.compile_arguments())
        with serving.answering_from(export, model):
            return self.score(model, split)

    def arrays(self, split: str) -> tuple[Any, Any]:
        """`load`, with the last twelfth of the training set held out when tuning needs that."""
        if self.has_validation or split == "test" or not self.tune:
            return self._load_once(split)
        everything = self._training_arrays
        edge = len(tf.nest.flatten(everything)[0]) * 11 // 12
        return rows_of(everything, slice(edge) if split == "train" else slice(edge, None))

    def _as_given(self, name: str) -> Any:
        """Python binds a function that is stored on a class, whether or not it takes `self`."""
        value = getattr(self, name)
        if inspect.ismethod(value) and value.__self__ is self:
            takes_self = "self" in inspect.signature(value.__func__).parameters
            return value if takes_self else value.__func__
        return value

    @functools.cached_property
    def _training_arrays(self) -> tuple[Any, ...]:
        return tuple(map(as_arrays, self._load_once("train")))

    @functools.cached_property
    def _float32_twin(self) -> Any:
        return self.build_model()

    @functools.cached_property
    def _traced_once(self) -> Callable[[Any], Any]:
        return functools.lru_cache(1)(
            lambda model: tf.function(*self.serving_function(model), autograph=False)
        )

    @functools.cached_property
    def _load_once(self) -> Callable[[str], tuple[Any, Any]]:
        return functools.cache(self.load)


def _name_of(metric: Any) -> str:
    return metric if isinstance(metric, str) else get_object_name(metric)
