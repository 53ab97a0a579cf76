"""Serves any Keras model as a function of flat tensors, and scores a model through its export."""

import contextlib
from collections.abc import Callable, Generator
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask

from date_tf.loop.model_state import ModelState
from date_tf.patching import patched


def declared_inputs(model: Any) -> Any:
    """The nest of `keras.Input`s, or None for a subclassed model."""
    return getattr(_graph_of(model), "_inputs_struct", None)


def function_of(model: Any, inputs: Any) -> tuple[Callable[..., dict[str, Any]], list[Any]]:
    """`inputs` is a nest of `keras.Input`s or specs, in the form that `model` takes."""
    specs = []
    for name, each in _named("inputs", inputs).items():
        if isinstance(each, keras.KerasTensor):
            name = each.name
        name = name if len(keras.tree.flatten(inputs)) > 1 else "inputs"
        specs.append(tf.TensorSpec([None, *each.shape[1:]], each.dtype, name))

    def serve(*flat: Any) -> dict[str, Any]:
        return _named("outputs", model(keras.tree.pack_sequence_as(inputs, flat), training=False))

    return serve, specs


@contextlib.contextmanager
def answering_from(export: Any, model: Any) -> Generator[None, None, None]:
    """Within the block, `model`'s outputs are those of the export's `serve`.

    Its own layers still supply what an export leaves out of a score: masks and added losses.
    """
    state, count = ModelState(model), len(model.variables)
    state.assign([*export.variables[:count], *state.read()[count:]])
    own_call, standardize = model.call, keras.tree.flatten
    if declared_inputs(model) is not None:  # It matches names, types and ranks as in training.
        standardize = _graph_of(model)._standardize_inputs

    def call(inputs: Any, *arguments: Any, **named: Any) -> Any:
        own = own_call(inputs, *arguments, **named)
        given = zip(standardize(inputs), export.serve.input_signature, strict=True)
        served = export.serve(*(tf.cast(tensor, spec.dtype) for tensor, spec in given))
        outputs = []
        for name, tensor in _named("outputs", own).items():
            outputs.append(tf.ensure_shape(served[name], tensor.shape))
            set_keras_mask(outputs[-1], get_keras_mask(tensor))
        return keras.tree.pack_sequence_as(own, outputs)

    with patched(model, "call", call):
        yield


def _graph_of(model: Any) -> Any:
    return model._functional if isinstance(model, keras.Sequential) else model


def _named(stem: str, nest: Any) -> dict[str, Any]:
    paths = keras.tree.flatten_with_path(nest)
    return {"_".join(map(str, (stem, *path))): leaf for path, leaf in paths}
