"""Keeps two live runs out of one folder."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Generator

import filelock

from date_tf.errors import FolderInUseError
from date_tf.storage import files

LOCK_NAME = ".lock"
LEASE_SECONDS = 60


@contextlib.contextmanager
def holding(folder: str) -> Generator[None, None, None]:
    """Creates `folder` and holds it for the block. A dead holder's claim lapses by itself."""
    files.make_folder(folder)
    with (_local_lock if files.is_local(folder) else _lease)(folder):
        yield


@contextlib.contextmanager
def _local_lock(folder: str) -> Generator[None, None, None]:
    try:
        held = filelock.FileLock(os.path.join(folder, LOCK_NAME)).acquire(blocking=False)
    except filelock.Timeout:
        raise FolderInUseError(
            f"{folder} is in use by a live run. Wait for it, stop it, or choose another folder."
        ) from None
    with held:
        yield


@contextlib.contextmanager
def _lease(folder: str) -> Generator[None, None, None]:
    """Object stores have no locks, so the holder keeps renewing a time-stamped file."""
    path, token = files.join(folder, LOCK_NAME), uuid.uuid4().hex
    refusal = FolderInUseError(
        f"{folder} is in use by a live run. If that run has just died, try again in "
        f"{LEASE_SECONDS} seconds."
    )

    def renew() -> None:
        files.write_json(path, {"holder": token, "until": time.time() + LEASE_SECONDS})

    def keep_renewing() -> None:
        while not released.wait(LEASE_SECONDS / 6):
            with contextlib.suppress(OSError):  # The lease outlasts several failed tries.
                renew()

    if files.exists(path) and files.read_json(path)["until"] > time.time():
        raise refusal
    renew()
    if files.read_json(path)["holder"] != token:
        raise refusal
    released = threading.Event()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        files.remove(path)
