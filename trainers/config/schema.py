"""The keys of a config, with their defaults and the values that they take."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

from trainers.config.spelling import check_choice, nearest

type Config = dict[str, Any]
FORMAT_VERSION = 1

METHODS = (
    *("date", "baseline", "goyal"),
    *("constant", "sqrt", "legw", "roller_coaster", "unbounded"),
    *("linear", "exponential", "polynomial"),
)
STRATEGIES = ("auto", "one_device", "mirrored", "multi_worker", "tpu")
OPTIMIZERS = (
    *("sgd", "momentum", "adagrad", "rmsprop", "adam", "adamw"),
    *("lamb", "muon", "schedule_free_adamw", "lars", "soap"),
)


@dataclasses.dataclass(frozen=True)
class Key:
    kind: type
    default: Any = None
    minimum: float = 0
    choices: tuple[str, ...] = ()


SCHEMA: dict[str, Any] = {
    "format_version": Key(int, FORMAT_VERSION, minimum=1),
    "workload": Key(str),
    "workload_code": Key(str),
    "target": Key(float, minimum=-math.inf),
    "epochs": Key(int, minimum=1),
    "num_examples": Key(int, minimum=1),
    "base_batch_size": Key(int, minimum=1),
    "batch_size": Key(int, minimum=1),
    "seed": Key(int, 0),
    "method": Key(str, "date", choices=METHODS),
    "optimizer": Key(str, choices=OPTIMIZERS),
    "optimizers": Key(dict, {}),
    "date": {
        "base_warmup_epochs": Key(float),
        "warmup": Key(str, "linear", choices=("linear", "quadratic")),
        "min_learning_rate": Key(float),
        "lower_limit": Key(float),
        "upper_limit": Key(float),
        "max_relative_step": Key(float),
        "exclude": Key(list),
        "scale_weight_decay": Key(bool, True),
    },
    "baseline": {
        "optimizer": Key(str, choices=OPTIMIZERS),
        "schedule": Key(str, "constant", choices=("constant", "linear", "stepped", "goyal")),
        "flat_epochs": Key(float, 0.0),
        "decay_factor": Key(float, 0.5),
    },
    "model": Key(dict, {}),
    "data": Key(dict, {}),
    "tune": Key(bool, False),
    "keep_best": Key(bool, False),
    "data_dir": Key(str),
    "strategy": Key(str, "auto", choices=STRATEGIES),
    "tpu": Key(str),
    "replicas": Key(int, minimum=1),
    "precision": Key(str, "auto", choices=("auto", "float32", "bfloat16", "float16")),
    "jit_compile": Key(bool),
    "micro_batch_size": Key(int, minimum=1),
    "micro_batches_at_once": Key(int, minimum=1),
    "core_share": Key(float, 1.0),
    "checkpoint_seconds": Key(float, 60.0),
    "score_every_epochs": Key(int, 1),
    "diagnostics": Key(bool, False),
}
REQUIRED = ("workload", "epochs", "base_batch_size", "optimizer")
# How and where a run happens, not what it is: they may change when it resumes.
CIRCUMSTANCES = (
    *("data_dir", "strategy", "tpu", "replicas", "precision", "jit_compile", "micro_batch_size"),
    *("checkpoint_seconds", "score_every_epochs", "num_examples", "target", "format_version"),
    *("diagnostics", "micro_batches_at_once", "core_share"),
)
_KIND_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    list: "a list",
    dict: "a mapping of keys to values",
}


def checked(given: Any, schema: Mapping[str, Any], prefix: str = "", hints: Any = ()) -> Config:
    """`given` with its defaults filled in. `hints` are further keys to suggest."""
    given = _as_kind(prefix.rstrip("."), {} if given is None else given, Key(dict))
    for name in given:
        if name not in schema:
            hint = nearest(f"{prefix}{name}", [*dotted_keys(schema, prefix), *hints])
            known = hint or f" The keys here are: {', '.join(schema) or 'none'}."
            raise ValueError(f"Unknown config key {prefix}{name}.{known}")
    return {
        name: checked(given.get(name), key, f"{prefix}{name}.")
        if isinstance(key, dict)
        else _value(prefix + name, given.get(name), key)
        for name, key in schema.items()
    }


def schema_like(defaults: Mapping[str, Any]) -> dict[str, Key]:
    """The schema of settings that are declared only by their defaults."""

    def key(default: Any) -> Key:
        kind = list if isinstance(default, tuple) else type(default)
        return Key(kind if kind in _KIND_NAMES else object, default, minimum=-math.inf)

    return {name: key(default) for name, default in defaults.items()}


def dotted_keys(tree: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in tree.items():
        yield f"{prefix}{name}"
        if isinstance(value, dict):
            yield from dotted_keys(value, f"{prefix}{name}.")


def _value(name: str, value: Any, key: Key) -> Any:
    if value is None:
        return dict(key.default) if key.kind is dict else key.default
    value = _as_kind(name, value, key)
    if key.choices:
        check_choice(name, value, key.choices)
    if key.kind in (int, float) and not value >= key.minimum:
        raise ValueError(f"{name} must be at least {key.minimum:g}, not {value!r}.")
    return value


def _as_kind(name: str, value: Any, key: Key) -> Any:
    if key.kind in (int, float) and isinstance(value, str):  # From a flag, or quoted.
        with contextlib.suppress(ValueError):
            value = float(value)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if key.kind is float and is_number:
        return float(value)
    if key.kind is int and is_number and float(value).is_integer():
        return int(value)
    if key.kind is str and is_number:
        return str(value)
    if key.kind not in (int, float) and isinstance(value, key.kind):
        return value
    raise ValueError(f"{name} must be {_KIND_NAMES[key.kind]}, not {value!r}.")
