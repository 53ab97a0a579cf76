"""Finds and opens users' data files, wherever TensorFlow's file layer reaches."""

import contextlib
import gzip
import re
import zlib
from collections.abc import Generator
from typing import IO, Any

import tensorflow as tf

from date_tf.storage import files


def visible_names(folder: str) -> list[str]:
    """The folder's entries, less what file managers and archivers leave behind."""
    if not tf.io.gfile.isdir(folder):
        problem = "is a file, not a folder" if files.exists(folder) else "does not exist"
        raise FileNotFoundError(f"The data folder {folder} {problem}.")
    names = files.names_in(folder)
    return [name for name in names if not name.startswith(".") and name != "__MACOSX"]


def find(folder: str, pattern: str) -> str | None:
    """The file whose name matches, in any case and gzipped or not. A plain one comes first."""
    expression = re.compile(rf"({pattern})(\.gz)?", re.IGNORECASE)
    paths = [
        files.join(folder, name) for name in visible_names(folder) if expression.fullmatch(name)
    ]
    return next((path for path in paths if not tf.io.gfile.isdir(path)), None)


@contextlib.contextmanager
def opened(path: str) -> Generator[IO[bytes], None, None]:
    """A stream of the file's bytes, unzipped if they are gzipped."""
    try:
        with files.reading(path) as stream:
            # By content: browsers unzip a download and keep its name.
            zipped: Any = gzip.GzipFile(fileobj=stream)
            yield zipped if stream.peek(2).startswith(b"\x1f\x8b") else stream
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None
