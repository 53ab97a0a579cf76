"""Checkpoint files: a zip of `record.json` and raw arrays, whose CRCs expose a torn file."""

import concurrent.futures
import contextlib
import dataclasses
import json
import re
import types
import warnings
import zipfile
from collections.abc import Generator
from typing import IO, Any

import numpy as np
import tensorflow as tf

from date_tf.storage import files

FORMAT_VERSION = 1
_NAME = re.compile(r"checkpoint-(\d+)\.zip")


@dataclasses.dataclass
class Checkpoint:
    """`record` is anything that JSON can hold; `arrays` holds named lists of arrays."""

    record: dict[str, Any]
    arrays: dict[str, list[np.ndarray]]


class CheckpointFolder:
    """Keeps the newest checkpoint and the whole one before it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._last_whole: str | None = None
        self._finishing: concurrent.futures.Future[None] | None = None

    def load(self, only: str | None = None) -> Checkpoint | None:
        """The newest whole checkpoint, or None if none was ever written.

        `only` names the one list of arrays to read.
        """
        names = list(self._numbered().values())
        for name in reversed(names):
            path = files.join(self.path, name)
            with files.reading(path) as stream:
                try:
                    checkpoint = _decode(path, stream, only)
                except (_NewerFormatError, MemoryError, tf.errors.OpError):
                    raise
                except Exception as error:  # A damaged zip can fail in a dozen ways.
                    warnings.warn(f"Skipping {path}, which is damaged: {error}", stacklevel=2)
                else:
                    self._last_whole = name
                    return checkpoint
        if names:
            raise ValueError(
                f"Every checkpoint in {self.path} is damaged. Restore one from a copy, or move "
                "the folder away to start again."
            )
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        """Returns once the arrays have been read. A thread then waits for the disk or upload."""
        self.wait()
        numbered = self._numbered()
        name = f"checkpoint-{max(numbered, default=0) + 1:06d}.zip"
        with contextlib.ExitStack() as stack:
            _encode(checkpoint, stack.enter_context(files.writing(files.join(self.path, name))))
            open_file = stack.pop_all()
        thread = concurrent.futures.ThreadPoolExecutor(1)
        self._finishing = thread.submit(self._finish, open_file, name, list(numbered.values()))
        thread.shutdown(wait=False)

    def wait(self) -> None:
        """Returns when the last checkpoint is safely stored, or raises what went wrong with it."""
        if self._finishing:
            failure, self._finishing = self._finishing.exception(), None
            if failure:
                raise failure

    def _finish(self, open_file: contextlib.ExitStack, name: str, older: list[str]) -> None:
        open_file.close()
        for old in older:
            if old != self._last_whole:
                files.remove(files.join(self.path, old))
        self._last_whole = name

    def _numbered(self) -> dict[int, str]:
        matches = filter(None, map(_NAME.fullmatch, files.names_in(self.path)))
        return dict(sorted((int(match[1]), match[0]) for match in matches))


class _NewerFormatError(ValueError):
    pass


def _encode(checkpoint: Checkpoint, stream: IO[bytes]) -> None:
    layout = {
        group: [[array.dtype.name, array.shape] for array in arrays]
        for group, arrays in checkpoint.arrays.items()
    }
    header = {"format_version": FORMAT_VERSION, "arrays": layout, "record": checkpoint.record}
    with _in_a_thread(stream) as queue, zipfile.ZipFile(queue, "w") as archive:
        archive.writestr("record.json", json.dumps(header, default=lambda v: np.array(v).tolist()))
        for group, arrays in checkpoint.arrays.items():
            for index, array in enumerate(arrays):
                archive.writestr(f"{group}/{index}", array.ravel().view(np.uint8).data)


@contextlib.contextmanager
def _in_a_thread(stream: IO[bytes]) -> Generator[Any, None, None]:
    """So that one array is written while the zip takes the next one's CRC."""
    writes = []
    with concurrent.futures.ThreadPoolExecutor(1) as thread:

        def write(content: Any) -> int:
            writes.append(thread.submit(stream.write, content))
            return len(content)

        yield types.SimpleNamespace(write=write, flush=lambda: None)
    for each in writes:
        each.result()


def _decode(path: str, stream: IO[bytes], only: str | None) -> Checkpoint:
    archive = zipfile.ZipFile(stream)
    header = json.loads(archive.read("record.json"))
    if header["format_version"] > FORMAT_VERSION:
        raise _NewerFormatError(
            f"{path} has format version {header['format_version']}, and this date-tf reads up to "
            f"{FORMAT_VERSION}. Upgrade date-tf."
        )
    arrays = {
        group: [
            np.frombuffer(archive.read(f"{group}/{index}"), dtype).reshape(shape)
            for index, (dtype, shape) in enumerate(layout)
        ]
        for group, layout in header["arrays"].items()
        if only in (None, group)
    }
    return Checkpoint(header["record"], arrays)
