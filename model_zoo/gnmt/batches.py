"""Groups encoded sentences into batches, to train on and to translate."""

import array
import itertools
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from model_zoo.gnmt.parallel_text import Pair
from model_zoo.gnmt.subwords import Subwords, padded

_CHUNK = 4096
# Pairs are sorted by length within this many batches. More would pad less, but leave each
# batch with a single length, and so a biased gradient.
_POOL_BATCHES = 16
# To translate at once. Padding counts, so that one long line does not swell a whole batch.
_MOST_SENTENCES, _MOST_SUBWORDS = 64, 8192


def of_like_length(sentences: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Batches of the indices of the sentences that hold more than their end mark."""
    rows: list[int] = []
    for length, index in sorted((len(ids), i) for i, ids in enumerate(sentences) if len(ids) > 1):
        if rows and len(rows) >= min(_MOST_SENTENCES, _MOST_SUBWORDS // length):
            yield rows
            rows = []
        rows.append(index)
    if rows:
        yield rows


class EncodedPairs:
    """The pairs with 1 to `max_length` - 1 subwords a side, in a file. Memory holds lengths."""

    def __init__(self, pairs: Iterator[Pair], subwords: Subwords, max_length: int) -> None:
        self._max_length = max_length
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as this object.
        lengths = array.array("H")
        for chunk in itertools.batched(pairs, _CHUNK):
            sides = [subwords.encode(side) for side in zip(*chunk, strict=True)]
            kept = [p for p in zip(*sides, strict=True) if all(1 < len(s) <= max_length for s in p)]
            lengths.extend(max(map(len, pair)) for pair in kept)
            rows = [side for pair in kept for side in pair]
            self._file.write(padded(rows, max_length).astype(np.uint16).tobytes())
        self._file.flush()
        self._lengths = np.array(lengths)

    def __len__(self) -> int:
        return len(self._lengths)

    def epoch(self, batch_size: int, bucket_width: int, seed: list[int], first_step: int) -> Any:
        """Full batches, each padded to a multiple of `bucket_width`."""
        rng, steps = np.random.default_rng(seed), len(self) // batch_size
        order = rng.permutation(len(self))[: steps * batch_size]
        for start in range(0, len(order), _POOL_BATCHES * batch_size):
            pool = order[start : start + _POOL_BATCHES * batch_size]
            pool[:] = pool[np.argsort(self._lengths[pool], kind="stable")]
        batches = rng.permutation(order.reshape(steps, batch_size))[first_step:]

        def read() -> Iterator[dict[str, np.ndarray]]:
            size = 2 * self._max_length * 2
            for rows in batches:
                starts = (rows * size).tolist()
                content = b"".join(os.pread(self._file.fileno(), size, start) for start in starts)
                width = -(-int(self._lengths[rows].max()) // bucket_width) * bucket_width
                both = np.frombuffer(content, np.uint16).reshape(batch_size, 2, -1)[..., :width]
                yield {"source": both[:, 0].astype(np.int32), "target": both[:, 1].astype(np.int32)}

        spec = tf.TensorSpec([batch_size, None], tf.int32)
        dataset = tf.data.Dataset.from_generator(
            read, output_signature={"source": spec, "target": spec}
        )
        return dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))
