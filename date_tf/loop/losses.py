"""Makes the losses of a batch's pieces add up to the loss of the whole batch.

The loop weights each piece by its share of the examples, which is right for a plain mean and for
regularisers. A compiled loss that sums, or that divides by the unmasked or weighted count, is
corrected here so that the same weighting is right for it too.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import tensorflow as tf
from keras.src.backend.common.masking import get_keras_mask
from keras.src.losses.loss import squeeze_or_expand_to_same_rank

from date_tf.patching import patched


@dataclasses.dataclass
class Share:
    """A piece's place in its batch.

    Attributes:
        rows: The examples in the piece, as a float.
        batch_rows: The examples in the batch, as a float.
        divisors: The whole batch's divisor for each loss, by index, whose data decides it.
    """

    rows: Any
    batch_rows: Any
    divisors: dict[int, Any]


class Call(NamedTuple):
    """A compiled loss, and what the model gave it."""

    loss: Any
    y_true: Any
    y_pred: Any

    def values(self) -> Any:
        """Before any weighting or reduction."""
        cast = functools.partial(tf.cast, dtype=self.loss.dtype)
        return self.loss.call(*tf.nest.map_structure(cast, (self.y_true, self.y_pred)))


@dataclasses.dataclass
class Measures:
    """The compiled losses' calls, and the divisors that the data decides, by the loss's index."""

    calls: list[Call] = dataclasses.field(default_factory=list)
    divisors: dict[int, Any] = dataclasses.field(default_factory=dict)


@contextlib.contextmanager
def corrected(model: Any, share: Share) -> Generator[None, None, None]:
    """Within the block, `compute_loss` × rows/batch_rows is the piece's part of the loss."""

    def call(index: int, loss: Any, y_true: Any, y_pred: Any, weights: Any) -> Any:
        value = loss(y_true, y_pred, weights)
        if loss.reduction in ("sum", "none", None):
            fraction = 1.0
        elif index in share.divisors:
            own = _divisor(loss, y_true, y_pred, weights)
            fraction = tf.math.divide_no_nan(own, share.divisors[index])
        else:
            return value
        return tf.reduce_sum(value) * tf.cast(fraction * share.batch_rows / share.rows, value.dtype)

    with _intercepting(model, call), contextlib.ExitStack() as stack:
        # Keras weights each output's logged loss by the static batch size, which is unknown.
        for metric in model._compile_loss.metrics if model._compile_loss else []:
            update = functools.partial(_update_weighted, metric.update_state, share.rows)
            stack.enter_context(patched(metric, "update_state", update))
        yield


@contextlib.contextmanager
def measuring(model: Any) -> Generator[Measures, None, None]:
    """Gives measures that `compute_loss` fills in."""
    measures = Measures()

    def call(index: int, loss: Any, y_true: Any, y_pred: Any, weights: Any) -> Any:
        measures.calls.append(Call(loss, y_true, y_pred))
        divisor = _divisor(loss, y_true, y_pred, weights)
        if divisor is not None:
            measures.divisors[index] = divisor
        return loss(y_true, y_pred, weights)

    with _intercepting(model, call):
        yield measures


def _update_weighted(update: Callable[..., None], rows: Any, value: Any, **_: Any) -> None:
    update(value, sample_weight=rows)


def _intercepting(model: Any, call: Callable[..., Any]) -> contextlib.AbstractContextManager[None]:
    compiled = model._compile_loss
    if compiled is None or not compiled.built:
        return contextlib.nullcontext()
    entries = [
        entry._replace(loss=functools.partial(call, index, entry.loss))
        for index, entry in enumerate(compiled._flat_losses)
    ]
    return patched(compiled, "_flat_losses", entries)


def _divisor(loss: Any, y_true: Any, y_pred: Any, weights: Any) -> Any:
    """What `loss` divides its sum by, or None if that just follows the number of examples."""
    if loss.reduction in ("sum", "none", None):
        return None
    values = Call(loss, y_true, y_pred).values()  # `ignore_class` puts its mask on these.
    factors = [get_keras_mask(y_pred), get_keras_mask(values)]
    if loss.reduction == "mean_with_sample_weight":
        factors.append(weights)
    factors = [tf.cast(factor, tf.float32) for factor in factors if factor is not None]
    if not factors:
        return None
    return tf.reduce_sum(
        functools.reduce(lambda a, b: tf.multiply(*squeeze_or_expand_to_same_rank(a, b)), factors)
    )
