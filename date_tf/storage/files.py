"""Reads and atomic writes, through TensorFlow's file layer so that `gs://` works."""

import contextlib
import io
import json
import os
from collections.abc import Generator
from typing import Any

import tensorflow as tf

PARTIAL_SUFFIX = ".partial"
# `GFile` copies whatever it is handed, which is several times quicker within the cache.
_CHUNK_BYTES = 2**20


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


@contextlib.contextmanager
def reading(path: str) -> Generator[io.BufferedReader, None, None]:
    """Within the block, a failed read is still a `tf.errors.OpError`."""
    with _as_os_error("read", path), tf.io.gfile.GFile(path, "rb") as file:
        yield io.BufferedReader(_Readable(file), _CHUNK_BYTES)


@contextlib.contextmanager
def writing(path: str) -> Generator[Any, None, None]:
    """Replaces `path` with what the block writes, or fails and leaves it as it was."""
    partial = path + PARTIAL_SUFFIX
    try:
        with _as_os_error("write", path):
            with tf.io.gfile.GFile(partial, "wb") as file:
                yield _Writable(file)
            if is_local(path):
                with open(partial, "rb+") as written:
                    os.fsync(written.fileno())
            tf.io.gfile.rename(partial, path, overwrite=True)
    except BaseException:
        with contextlib.suppress(OSError):
            remove(partial)
        raise


def read(path: str) -> bytes:
    with reading(path) as stream:
        return stream.read()


def write(path: str, content: bytes) -> None:
    with writing(path) as stream:
        stream.write(content)


def read_json(path: str) -> Any:
    try:
        return json.loads(read(path))
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def write_json(path: str, value: Any) -> None:
    write(path, json.dumps(value, indent=2).encode() + b"\n")


class _Readable(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file, self._size = file, file.size()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._file.read(min(len(buffer), _CHUNK_BYTES))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self._size)[whence]
        if not 0 <= position <= self._size:  # The content is at fault, and not the file system.
            raise OSError(f"It has no byte {position}.")
        self._file.seek(position)
        return position


class _Writable(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file = file
        file.write(b"")  # Or an empty file would never be made.

    def write(self, content: Any) -> int:
        for start in range(0, len(content), _CHUNK_BYTES):
            self._file.write(bytes(content[start : start + _CHUNK_BYTES]))
        return len(content)


@contextlib.contextmanager
def _as_os_error(action: str, path: str) -> Generator[None, None, None]:
    try:
        yield
    except tf.errors.OpError as error:
        kind = FileNotFoundError if isinstance(error, tf.errors.NotFoundError) else OSError
        raise kind(f"Could not {action} {path}: {error.message.rpartition('; ')[2]}") from error
