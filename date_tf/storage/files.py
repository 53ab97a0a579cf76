"""Whole-file reads and atomic writes, through TensorFlow's file layer so that `gs://` works."""

import contextlib
import json
import os
from collections.abc import Generator
from typing import Any

import tensorflow as tf

PARTIAL_SUFFIX = ".partial"


def is_local(path: str) -> bool:
    return "://" not in path


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def exists(path: str) -> bool:
    with _as_os_error("read", path):
        return tf.io.gfile.exists(path)


def names_in(folder: str) -> list[str]:
    """The folder's entries, sorted. A missing folder has none."""
    if not exists(folder):
        return []
    with _as_os_error("list", folder):
        return sorted(name.strip("/") for name in tf.io.gfile.listdir(folder))


def make_folder(folder: str) -> None:
    with _as_os_error("create the folder", folder):
        tf.io.gfile.makedirs(folder)
        if is_local(folder) and not os.path.isdir(folder):
            raise NotADirectoryError(f"{folder} is a file, not a folder.")


def remove(path: str) -> None:
    with _as_os_error("remove", path), contextlib.suppress(tf.errors.NotFoundError):
        tf.io.gfile.remove(path)


def read(path: str) -> bytes:
    with _as_os_error("read", path), tf.io.gfile.GFile(path, "rb") as file:
        return file.read()


def write(path: str, content: bytes) -> None:
    """Replaces `path` with `content`, or fails and leaves it as it was."""
    partial = path + PARTIAL_SUFFIX
    try:
        with _as_os_error("write", path):
            with tf.io.gfile.GFile(partial, "wb") as file:
                file.write(content)
            if is_local(path):
                with open(partial, "rb+") as written:
                    os.fsync(written.fileno())
            tf.io.gfile.rename(partial, path, overwrite=True)
    except OSError:
        with contextlib.suppress(OSError):
            remove(partial)
        raise


def read_json(path: str) -> Any:
    try:
        return json.loads(read(path))
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def write_json(path: str, value: Any) -> None:
    write(path, json.dumps(value, indent=2).encode() + b"\n")


@contextlib.contextmanager
def _as_os_error(action: str, path: str) -> Generator[None, None, None]:
    try:
        yield
    except tf.errors.OpError as error:
        kind = FileNotFoundError if isinstance(error, tf.errors.NotFoundError) else OSError
        raise kind(f"Could not {action} {path}: {error.message.rpartition('; ')[2]}") from error
