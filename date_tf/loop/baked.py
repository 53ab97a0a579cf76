"""The Python values that tracing a model may have baked into a graph."""

import argparse
import contextlib
import dis
import functools
import sys
import types
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.ops.summary_ops_v2 import _summary_state

# A check stays quick: larger containers and arrays are told apart by identity, and the values
# furthest from the model are left out. A ResNet-50 has 30,000.
_MOST_ITEMS, _MOST_BYTES, _MOST_VALUES = 10_000, 2**20, 500_000
_PLAIN = (type(None), int, float, complex, str, bytes, np.generic)
_CONTAINERS = (list, tuple, set, dict)
# Of these packages' objects, only records and those with a config hold settings.
_MACHINERY = {"date_tf", "keras", "numpy", "tensorflow", *sys.stdlib_module_names}
_RECORDS = (types.SimpleNamespace, argparse.Namespace, keras.Variable)
# Attributes that running a model changes, and that no graph reads.
_BOOKKEEPING = {
    *("history", "stop_training", "stop_evaluating", "stop_predicting", "_eval_epoch_iterator"),
    *("train_function", "test_function", "predict_function", "result", "reset_state", "_date_tf"),
    *("_losses", "_loss_ids", "_losses_override", "_inbound_nodes", "_outbound_nodes"),
    *("_self_unconditional_checkpoint_dependencies", "_self_unconditional_dependency_names"),
    *("_self_unconditional_deferred_dependencies", "_self_name_based_restores", "_self_update_uid"),
    *("_self_saveable_object_factories", "_self_setattr_tracking"),
}


class BakedValues:
    """The attributes of a model's parts, and whatever its user's functions and classes name."""

    def __init__(self, model: Any) -> None:
        self._marks: list[Any] = []
        self._seen: dict[int, Any] = {}  # Holds each object, so that its id is not given again.
        values = [model, keras.config.epsilon(), tf.compat.v1.get_seed(1), _summary_state.writer]
        for value in values:
            if isinstance(value, _PLAIN):
                self._marks.append(repr(value))
                continue
            self._marks.append(_mark(value))
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                if len(values) < _MOST_VALUES:
                    values.extend(_parts(value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BakedValues) and self._marks == other._marks


def _mark(value: Any) -> Any:
    if isinstance(value, _CONTAINERS):
        return len(value), len(value) > _MOST_ITEMS and id(value)
    if isinstance(value, np.ndarray) and value.nbytes <= _MOST_BYTES:
        return value.shape, value.dtype.str, zlib.crc32(value.tobytes())
    return None if tf.is_symbolic_tensor(value) else id(value)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, _CONTAINERS):
        if len(value) > _MOST_ITEMS:
            return ()
        return [*value, *value.values()] if isinstance(value, dict) else value
    if isinstance(value, types.FunctionType):
        return _named_by(value)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, type):
        if not _is_users(value.__module__):
            return ()
        return [*_settings(vars(value)), *value.__bases__]
    kind = type(value)
    is_machinery = _package(kind.__module__) in _MACHINERY
    if is_machinery and not hasattr(kind, "get_config") and not isinstance(value, _RECORDS):
        return ()
    slots = {n: getattr(value, n, None) for n in getattr(kind, "__slots__", ())}
    return [kind, *_settings(slots), *_settings(getattr(value, "__dict__", {}))]


def _settings(attributes: Any) -> list[Any]:
    names = sorted(attributes.keys() - _BOOKKEEPING)
    return [" ".join(names), *(attributes[name] for name in names)]


def _named_by(function: types.FunctionType) -> Iterator[Any]:
    found = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It has no value yet.
            found.append(cell.cell_contents)
    if _is_users(function.__globals__.get("__name__")):
        global_names, attribute_names = _names_in(function.__code__)
        found += map(function.__globals__.get, global_names)
        found += function.__code__, function.__defaults__, function.__kwdefaults__
        for module in found:
            if isinstance(module, types.ModuleType) and _is_users(module.__name__):
                yield from map(vars(module).get, attribute_names)
    yield from found


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> tuple[list[str], list[str]]:
    """The globals that it reads, and all its names, with those of the functions inside it."""
    read = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    names = list(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            more_read, more_names = _names_in(inner)
            read, names = read + more_read, names + more_names
    return read, names


def _package(module_name: str | None) -> str:
    return str(module_name).partition(".")[0]


def _is_users(module_name: str | None) -> bool:
    package = _package(module_name)
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package not in _MACHINERY and (package == "__main__" or "-packages" not in path)
