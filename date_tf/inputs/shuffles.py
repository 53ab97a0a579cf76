"""What it takes to move a dataset's seeded shuffles on, as a resumed run's earlier passes did.

Such a shuffle gives its nth order to its nth iterator.
"""

import collections
import math
from collections.abc import Callable
from typing import Any

from tensorflow.python.data.experimental.ops.shuffle_ops import _ShuffleAndRepeatDataset
from tensorflow.python.data.ops.cache_op import CacheDataset
from tensorflow.python.data.ops.concatenate_op import _ConcatenateDataset
from tensorflow.python.data.ops.repeat_op import _RepeatDataset

from date_tf.inputs import autotuner, generators, stages

# Only reading them shows how often they start their inputs.
_UNFORESEEABLE = (_RepeatDataset, _ShuffleAndRepeatDataset, _ConcatenateDataset)


def skipper(dataset: Any) -> Callable[[], object]:
    """A function that uses up one pass's orders."""
    if stages.Use.GENERATOR in stages.uses_of(dataset):  # It may shuffle as it starts.
        return lambda: generators.leading(dataset, 1)
    # Until a shuffle is read, it neither fills nor starts its input.
    seeded = [autotuner.switched_off(stage) for stage in stages.up_to(dataset) if _is_seeded(stage)]
    return lambda: [iter(shuffle) for shuffle in seeded]


def passes_to_read(dataset: Any) -> float:
    """How many passes must be read whole, before one order can stand for each of the rest."""
    every = list(stages.up_to(dataset))
    readers = collections.Counter(source for stage in every for source in stage._inputs())
    unforeseeable = [s for s in every if isinstance(s, _UNFORESEEABLE) or readers[s] > 1]
    if stages.Use.HIDDEN_DATASET in stages.uses_of(dataset) or _follow_a_seed(unforeseeable):
        return math.inf
    return int(_follow_a_seed([stage for stage in every if isinstance(stage, CacheDataset)]))


def _follow_a_seed(datasets: list[Any]) -> bool:
    return any(map(_is_seeded, stages.up_to(*datasets)))


def _is_seeded(stage: Any) -> bool:
    return hasattr(stage, "_seed2") and bool(stage._seed != 0 or stage._seed2 != 0)
