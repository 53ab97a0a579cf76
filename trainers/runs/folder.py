"""The files of a run folder."""

import functools
import hashlib
import json
import math
import os
from typing import Any

from date_tf.storage import differences, files
from trainers.config import loading, schema
from trainers.config.schema import Config

CONFIG = "config.yaml"
RESULT = "result.json"
METRICS = "metrics.jsonl"
ASSETS = "assets"
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"


def identity(config: Config) -> Config:
    """The part of a config that makes it one run and not another."""
    kept = {key: value for key, value in config.items() if key not in schema.CIRCUMSTANCES}
    for section in ("model", "data"):  # So that a workload may gain a setting that is off.
        kept[section] = {key: value for key, value in kept[section].items() if value is not None}
    name = config["optimizer"]
    return json.loads(json.dumps(kept)) | {
        "workload": os.path.basename(config["workload"]),  # A project folder may move.
        "optimizers": {name: config["optimizers"].get(name, {})},
    }


def default_path(config: Config) -> str:
    described = identity(config) | {"data_dir": config["data_dir"]}
    digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:8]
    name = described["workload"].partition(".")[0]
    return os.path.join("runs", f"{name}-{config['batch_size'] or 'auto'}-{digest}")


class RunFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.checkpoints = self._inside(CHECKPOINTS)
        self.tensorboard = self._inside(TENSORBOARD)

    def is_run(self) -> bool:
        return files.exists(self._inside(CONFIG))

    def config(self) -> Config:
        path = self._inside(CONFIG)
        if not self.is_run():
            raise FileNotFoundError(f"{self.path} is not a run folder: it has no {CONFIG}.")
        stored = loading.parse_yaml(files.read(path), path)
        if not isinstance(stored, dict) or "format_version" not in stored:
            raise ValueError(f"{path} was not written by a run. Choose another folder.")
        return loading.check(stored)

    def refuse_other_run(self, config: Config) -> None:
        if self.is_run():
            # Data may move while a run is unfinished, and its checkpoint then checks the data.
            more = ["data_dir"] if self.result() else []
            stored, wanted = (
                identity(c) | {k: c[k] for k in more} for c in (self.config(), config)
            )
            differences.refuse_other_run(self.path, stored, wanted)
        elif taken := {RESULT, METRICS, ASSETS, CHECKPOINTS} & set(files.names_in(self.path)):
            raise ValueError(
                f"{self.path} is not a run folder, but holds {', '.join(sorted(taken))}, which a "
                "run would overwrite. Choose another folder."
            )

    def begin(self, config: Config, assets: dict[str, bytes]) -> None:
        files.write(self._inside(CONFIG), loading.to_yaml(config))
        for name, content in assets.items():
            files.make_folder(self._inside(ASSETS))
            files.write(self._inside(ASSETS, name), content)

    def has_checkpoint(self) -> bool:
        """If so, the assets are whole too: they are written first."""
        return any(name.endswith(".zip") for name in files.names_in(self.checkpoints))

    def assets(self) -> dict[str, bytes]:
        names = files.names_in(self._inside(ASSETS))
        return {name: files.read(self._inside(ASSETS, name)) for name in names}

    def result(self) -> dict[str, Any] | None:
        path = self._inside(RESULT)
        return files.read_json(path) if files.exists(path) else None

    def finish(self, config: Config, result: dict[str, Any]) -> None:
        """`config` says where and how the run ended, which may differ from how it began."""
        self.begin(config | {"precision": result["precision"]}, {})
        files.write_json(self._inside(RESULT), result)

    def epochs(self) -> list[dict[str, Any]]:
        path = self._inside(METRICS)
        return list(map(json.loads, files.read(path).splitlines())) if files.exists(path) else []

    def record_epoch(self, row: dict[str, Any]) -> None:
        """Replaces the rows from this epoch on, which an interrupted run may have left."""
        # JSON has no infinity, which a noise scale often is.
        row = {name: value if math.isfinite(value) else None for name, value in row.items()}
        lines = self._epoch_lines
        while lines and next(reversed(lines)) >= row["epoch"]:
            lines.popitem()
        lines[row["epoch"]] = _line(row)
        files.write(self._inside(METRICS), b"".join(lines.values()))

    @functools.cached_property
    def _epoch_lines(self) -> dict[int, bytes]:
        """Parsing them all after each of many short epochs would take longer than the training."""
        return {row["epoch"]: _line(row) for row in self.epochs()}

    def _inside(self, *names: str) -> str:
        return files.join(self.path, *names)


def _line(row: dict[str, Any]) -> bytes:
    return f"{json.dumps(row)}\n".encode()
