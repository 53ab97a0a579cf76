"""What tells one run from another, so that a checkpoint resumes only its own."""

import json
import zlib
from typing import Any

import keras

from date_tf.inputs import class_weights

# Release 0.1.0 did not record this part.
DETAILS = "details"
# They change from one process to the next, or are state that the checkpoint restores.
_LEFT_OUT = {"name", "seed", "dtype", "module", "shared_object_id", "excluded", "decayed"}
_LOOKUPS = (keras.layers.TextVectorization, keras.layers.StringLookup, keras.layers.IntegerLookup)


def describe(model: Any, class_weight: Any, **run: Any) -> dict[str, Any]:
    """The settings that a resumed run must share with the checkpoint's."""
    optimizer = model.optimizer
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = optimizer.inner_optimizer
    layers = dict(enumerate(model._flatten_layers(include_self=False)))
    losses = dict(enumerate((model._compile_loss and model._compile_loss._flat_losses) or []))
    layer_configs = {i: _config(layer) for i, layer in layers.items()}
    loss_configs = {i: _config(entry.loss) for i, entry in losses.items()}
    described = {
        **run,
        "optimizer": _settings(optimizer, _config(optimizer)),
        "loss": {i: _settings(entry.loss, loss_configs[i]) for i, entry in losses.items()},
        "layers": {i: _settings(layer, layer_configs[i]) for i, layer in layers.items()},
        "weights": {i: [*v.shape, v.trainable] for i, v in enumerate(model.weights)},
        "metrics": [list(variable.shape) for variable in model.metrics_variables],
        "optimizer_variables": len(model.optimizer.variables),
        DETAILS: {
            "class_weight": dict(class_weights.pairs(class_weight or {})),
            "loss_weights": {i: _number(entry.loss_weights) for i, entry in losses.items()},
            "loss": {i: _number_lists(config) for i, config in loss_configs.items()},
            "layers": {i: _number_lists(config) for i, config in layer_configs.items()},
            "vocabularies": {
                i: _checksum(layer.get_vocabulary())
                for i, layer in layers.items()
                if isinstance(layer, _LOOKUPS)
            },
        },
    }
    return json.loads(json.dumps(described))


def _config(owner: Any) -> dict[str, Any]:
    try:
        return owner.get_config()
    except (NotImplementedError, TypeError, ValueError):  # A user's class need not have one.
        return {}


def _settings(owner: Any, config: dict[str, Any]) -> dict[str, Any]:
    return {"class": type(owner).__name__, **_plain(config)}


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """The numbers and words of a config. Code and nested layers are left out."""
    if config.get("class_name") == "__lambda__":
        return {}
    return {
        str(key): _plain(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in _LEFT_OUT and isinstance(value, dict | int | float | str)
    }


def _number_lists(config: dict[str, Any]) -> dict[str, Any]:
    """Such as strides, or a focal loss's `alpha`."""
    return {
        str(key): value
        for key, value in config.items()
        if key not in _LEFT_OUT | {"vocabulary"}
        and isinstance(value, list | tuple)
        and all(isinstance(item, int | float) for item in value)
    }


def _number(value: Any) -> float | None:
    return value if isinstance(value, int | float) else None


def _checksum(words: list[Any]) -> int:
    return zlib.crc32("\0".join(map(str, words)).encode())
