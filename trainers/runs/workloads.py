"""Finds a config's workload: a folder of the model zoo, or a user's Python file."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import pkgutil
import sys

import model_zoo
from model_zoo import Workload
from trainers.config import schema
from trainers.config.schema import Config
from trainers.config.spelling import check_choice
from trainers.runs import code_digest

_USERS_MODULE = "date_tf_user_workload"


def with_workload_defaults(config: Config) -> Config:
    """`config` with its `model` and `data` sections checked and filled in, and its code noted."""
    workload = config["workload"]
    kind = _workload_class(workload)
    sections = {"model": kind.model_defaults, "data": kind.data_defaults}
    return (
        config
        | {"workload_code": code_digest.digest(workload) if is_users_file(workload) else None}
        | {
            name: schema.checked(config[name], schema.schema_like(defaults), f"{name}.")
            for name, defaults in sections.items()
        }
    )


def make_workload(config: Config) -> Workload:
    config = with_workload_defaults(config)
    return _workload_class(config["workload"])(
        model_settings=config["model"],
        data_settings=config["data"],
        data_dir=config["data_dir"],
        batch_size=config["batch_size"],
        seed=config["seed"],
        tune=config["tune"],
    )


def is_users_file(name: str) -> bool:
    return name.lower().endswith(".py")


def _workload_class(name: str) -> type[Workload]:
    if is_users_file(name):
        return _from_file(os.path.abspath(name))
    folders = [found.name for found in pkgutil.iter_modules(model_zoo.__path__) if found.ispkg]
    check_choice("workload", name, [folder for folder in folders if folder != "common"])
    return importlib.import_module(f"model_zoo.{name}").WORKLOAD


def _from_file(path: str) -> type[Workload]:
    module = sys.modules.get(_USERS_MODULE)
    if module is None or module.__file__ != path:
        if not os.path.isfile(path):
            raise FileNotFoundError(f"The workload file {path} does not exist.")
        sys.path.append(os.path.dirname(path))  # Last, so that it cannot hide our own packages.
        loader = importlib.machinery.SourceFileLoader(_USERS_MODULE, path)
        spec = importlib.util.spec_from_file_location(_USERS_MODULE, path, loader=loader)
        assert spec is not None
        module = sys.modules[_USERS_MODULE] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except SyntaxError as error:
            raise ValueError(f"{path}, line {error.lineno}: {error.msg}") from None
    found = [
        kind
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Workload)
        and kind.__module__ == _USERS_MODULE
        and not inspect.isabstract(kind)
    ]
    if len(found) != 1:
        raise ValueError(
            f"{path} must define exactly one subclass of `model_zoo.Workload` with a "
            f"`build_model` method. It defines {len(found)}."
        )
    return found[0]
