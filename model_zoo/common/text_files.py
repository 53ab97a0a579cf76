"""Reads text a line at a time, as any editor saves it."""

import io
import unicodedata
from collections.abc import Iterator

from model_zoo.common import data_files


def lines(path: str) -> Iterator[str]:
    """The file's lines, with accents composed and each run of white space as one space.

    Only "\\n" ends a line, if the file has one: real corpora have "\\r", U+0085 and U+2028 inside
    sentences.
    """
    with data_files.opened(path) as stream:
        try:
            for number, text in enumerate(io.TextIOWrapper(stream, "utf-8-sig", newline="\n")):
                if "\0" in text:
                    raise UnicodeError
                has_newline = number or text.endswith("\n")
                for line in [text] if has_newline else text.removesuffix("\r").split("\r"):
                    yield " ".join(unicodedata.normalize("NFC", line).split())
        except UnicodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
