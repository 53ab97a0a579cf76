"""The curvature along the gradient, and the gradient noise scale."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from date_tf.diagnostics.gradients import Gradients, sample
from date_tf.diagnostics.vectors import Vector, norm, total
from date_tf.distribute.replicas import no_strategy
from date_tf.inputs.batches import Batch, count_rows

# The finite difference's step, as a fraction of the weights' norm. It must clear rounding error.
_STEPS = {"float64": 1e-6, "float32": 3e-4, "float16": 1e-2, "bfloat16": 3e-2}
# A shorter step is noisier across ReLU's kinks, so an ordinary model keeps its whole norm.
_MOVING_HEADROOM = 4
# The step is shortened while the gradient bends along it by more than this share of its change.
_MOST_BEND, _MOST_STEPS = 0.1, 6
_MOST_GROUPS = 64


def curvature(model: Any, x: Any, y: Any = None, *, sample_weight: Any = None) -> float:
    """The paper's L = gᵀ∇²f g / ‖g‖² on these examples. The best step along g is 1/L.

    It is a central difference of gradients. The model must be compiled, and is not changed. Of a
    dataset, the first batch is used.
    """
    with no_strategy():
        gradients, batch = sample(model, x, y, sample_weight)
        return curvature_at(gradients, gradients.state.read(), batch)


def noise_scale(model: Any, x: Any, y: Any = None, *, sample_weight: Any = None) -> float:
    """tr(Σ)/‖G‖², in examples (McCandlish et al., arXiv 1812.06162).

    Σ is the covariance of the examples' gradients, and G their true mean. Well below this batch
    size, doubling the batch halves the steps; well above it, doubling gains little. The estimate
    needs more examples than the result, and is infinite if they cannot tell G from zero. The
    model must be compiled, and is not changed. Of a dataset, the first batch is used.
    """
    with no_strategy():
        gradients, batch = sample(model, x, y, sample_weight)
        return ratio(*noise_and_signal(gradients, gradients.state.read(), batch))


def curvature_at(gradients: Gradients, values: Sequence[Any], batch: Batch) -> float:
    gradient = gradients.at(values, batch)
    if not (length := norm(gradient)):
        return 0.0
    weights = gradients.weights(values)
    # Weights that hardly move, such as an embedding's unused rows, must not lengthen the step.
    moving = _MOVING_HEADROOM * total(lambda g, w: abs(g * w), gradient, weights) / length
    size = max(min(norm(weights), moving), 1.0)
    layers = gradients.state.model._flatten_layers()  # Each may have a precision of its own.
    fraction = max(_STEPS.get(layer.compute_dtype, 0.0) for layer in layers)
    for shortenings in range(_MOST_STEPS):
        step = size * fraction / 4**shortenings
        ahead, behind = (
            gradients.at(gradients.moved(values, gradient, distance / length), batch) - gradient
            for distance in (step, -step)
        )
        difference = ahead - behind
        change = norm(difference)
        is_straight = norm(ahead + behind) < _MOST_BEND * change
        # A smaller change would be lost among rounding errors and ReLU's kinks.
        if is_straight or change / 2 < math.sqrt(fraction) * length:
            break
    return total(tf.multiply, difference, gradient) / (2 * step * length)


def noise_and_signal(
    gradients: Gradients, values: Sequence[Any], batch: Batch
) -> tuple[float, float]:
    """Unbiased estimates of tr(Σ) and ‖G‖², from the spread of equal groups' gradients."""
    rows = count_rows(batch)
    if rows < 4:
        raise ValueError(f"The noise scale needs at least 4 examples. Received: {rows}")
    # Dealt out at random, because the data may be sorted.
    if not gradients.state.carried:
        order = np.random.default_rng(0).permutation(rows)
        batch = tf.nest.map_structure(lambda tensor: tf.gather(tensor, order), batch)
    size = max(rows // _MOST_GROUPS, min(rows // 4, 8))  # Batch norm needs several.
    starts = range(0, rows - size + 1, size)
    return spread_of((gradients.at(values, batch, start, start + size) for start in starts), size)


def spread_of(group_gradients: Iterable[Vector], size: int) -> tuple[float, float]:
    """tr(Σ) and ‖G‖² from the gradients of two or more groups of `size` examples."""
    groups, summed, squares = 0, None, 0.0
    for gradient in group_gradients:
        groups, summed = groups + 1, summed + gradient if summed else gradient
        squares += norm(gradient) ** 2
    if not summed or groups < 2:
        raise ValueError(f"The noise scale needs two full batches of {size}, and found {groups}.")
    mean_square = (norm(summed) / groups) ** 2
    spread = max(squares - groups * mean_square, 0.0) / (groups - 1)
    return spread * size, mean_square - spread / groups


def ratio(noise: float, signal: float) -> float:
    return noise / signal if signal > 0 else math.inf
