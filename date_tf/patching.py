"""Temporary changes to Keras objects, made only while a step is traced."""

import contextlib
from collections.abc import Generator
from typing import Any


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Generator[None, None, None]:
    """Sets an instance attribute for the block, unseen by Keras's attribute tracking."""
    attributes = vars(owner)
    before = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(before)
