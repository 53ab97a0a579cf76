"""Lets a dataset be read ahead without using up the generator behind it.

In `from_generator(lambda: generator)`, each iterator goes on from where the last one stopped.
"""

import collections
import contextlib
import copy
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any
from unittest import mock

import tensorflow as tf

from date_tf.inputs import autotuner
from date_tf.inputs.batches import Batch
from date_tf.inputs.reader import Reader

_GeneratorState = tf.data.Dataset._GeneratorState
_get_iterator = _GeneratorState.get_iterator
_ONE_AT_A_TIME = threading.RLock()


def leading(dataset: Any, count: int) -> list[Batch]:
    """Its first batches, which its next iterator gives again."""
    with putting_back():
        return list(Reader(autotuner.only_if_useful(dataset).take(count)))


@contextlib.contextmanager
def putting_back() -> Generator[Callable[[], None], None, None]:
    """What an iterator begun in the block takes from such a generator comes again in the next.

    It gives a function to call if that iterator is used after all.
    """
    involved: set[_Replaying] = set()

    def forget() -> None:
        for each in involved:
            each.kept.clear()

    def stand_in(state: Any, key: Any) -> Any:
        if not isinstance(state._generator, _Replaying):
            state._generator = _Replaying(state._generator)
        involved.add(state._generator)
        return _get_iterator(state, key)

    with (
        _ONE_AT_A_TIME,
        mock.patch.object(_GeneratorState, "get_iterator", stand_in),
        mock.patch.object(_Replaying, "keeps", True),
    ):
        yield forget


class _Replaying:
    """Stands in for the function that `from_generator` was given."""

    keeps = False

    def __init__(self, make: Callable[..., Any]) -> None:
        self._make, self._starts_afresh = make, False
        self.kept: dict[Iterator[Any], collections.deque[Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        made = self._make(*arguments)
        # Any other kind, such as a file or a user's class, may have been started again.
        if not isinstance(made, Iterator) or type(made).__module__ not in ("builtins", "itertools"):
            return made
        if self.keeps and not self._starts_afresh:  # Asked once: each call may draw an order.
            if self._make(*arguments) is made:
                return self._keeping(self.kept.setdefault(made, collections.deque()), made)
            self._starts_afresh = True
        return _using_up(self.kept[made], made) if made in self.kept else made

    def _keeping(self, kept: collections.deque[Any], rest: Iterator[Any]) -> Iterator[Any]:
        yield from list(kept)
        for item in rest:
            if rest in self.kept:
                kept.append(copy.deepcopy(item))  # The generator may fill the same array again.
            yield item


def _using_up(kept: collections.deque[Any], rest: Iterator[Any]) -> Iterator[Any]:
    while kept:
        yield kept.popleft()
    # `yield from` would close the generator along with this one.
    for item in rest:  # noqa: UP028
        yield item
