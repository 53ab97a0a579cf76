"""SOAP: Adam in the eigenbasis of Shampoo's two factors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from date_tf import arguments
from date_tf.optimizers.precise import product
from date_tf.optimizers.whole_batch import WholeBatchOptimizer, checked_rates

DEFAULT_LEARNING_RATE = 0.008
DEFAULT_BATCH_SIZE = 256
# Directions that no gradient has visited hold only rounding noise. These two keep it from
# steering the basis, and from being normalised into a full step.
BASIS_DAMPING = 1e-4
RELATIVE_EPSILON = 1e-3
# More gradients than this between two refreshes would cost time and add little to a factor.
FACTOR_SAMPLES = 16


class _Side(NamedTuple):
    axis: int
    factor: Any
    basis: Any


@keras.saving.register_keras_serializable(package="date_tf")
class SOAP(WholeBatchOptimizer):
    """SOAP (Vyas et al., arXiv 2409.11321).

    A weight is seen as a matrix of inputs by outputs; a kernel's spatial axes count as inputs.
    With L and R the moving averages of G·Gᵀ and Gᵀ·G, and Ql and Qr their eigenvectors:

        M = β1·M + (1 − β1)·Qlᵀ·G·Qr
        V = β2·V + (1 − β2)·(Qlᵀ·G·Qr)²
        W = W − η · Ql·(M̂ / (√V̂ + ε))·Qrᵀ

    Each refresh, after an update, moves Ql and Qr by one step of orthogonal iteration, and
    carries M and V over to the new basis. Vectors get plain Adam.

    >>> import date_tf
    >>> optimizer = date_tf.DATE(SOAP(), batch_size=16384, epochs=30, num_examples=60_000)
    >>> optimizer.schedule.peak_learning_rate
    0.064

    Args:
        learning_rate: A number or a schedule. The default is 0.008 at a batch of 256, from which
            `DATE` scales it whatever `base_batch_size` says.
        beta_1: The decay of M.
        beta_2: The decay of V, L and R.
        epsilon: Added to √V̂, as is a thousandth of its root mean square.
        weight_decay: Decoupled, as in AdamW.
        refresh_steps: The updates between refreshes. The first few come sooner. From 32 up,
            L and R take in only every (refresh_steps // 16)th gradient.
        max_side: A longer side, such as a vocabulary, is not preconditioned. This bounds a
            weight's extra memory at 4·max_side² numbers.
        reference_batch_size: The batch that these settings belong to, if not `DATE`'s
            `base_batch_size`.
        **kwargs: The settings that all Keras optimizers share.
    """

    wants_trust_ratio = False

    def __init__(
        self,
        learning_rate: Any = None,
        beta_1: float = 0.9,
        beta_2: float = 0.95,
        epsilon: float = 1e-8,
        weight_decay: float | None = 0.01,
        refresh_steps: int = 10,
        max_side: int = 1024,
        reference_batch_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        if learning_rate is None:
            learning_rate = DEFAULT_LEARNING_RATE
            reference_batch_size = reference_batch_size or DEFAULT_BATCH_SIZE
        super().__init__(**checked_rates(learning_rate, weight_decay), **kwargs)
        self.beta_1 = arguments.non_negative("beta_1", beta_1, below=1)
        self.beta_2 = arguments.non_negative("beta_2", beta_2, below=1)
        self.epsilon = arguments.positive("epsilon", epsilon)
        self.refresh_steps = arguments.whole_number("refresh_steps", refresh_steps)
        self.max_side = arguments.whole_number("max_side", max_side, minimum=0)
        if reference_batch_size is not None:
            reference_batch_size = arguments.whole_number(
                "reference_batch_size", reference_batch_size
            )
        self.reference_batch_size = reference_batch_size

    def follow_batch(self, scale: float, total_steps: int) -> None:
        """`DATE` calls this on its copy, with the batch ratio and the run's length."""
        if scale > 1:
            # A short run cannot afford a long memory.
            self.beta_1 = min(self.beta_1, max(1 - 15 / total_steps, 0.5))
            self.beta_2 = min(self.beta_2, max(1 - 7.5 / total_steps, 0.75))
        # As many examples between refreshes as before, so that their share of the time stays put.
        self.refresh_steps = math.ceil(self.refresh_steps / scale)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._moments = [self._add_moments(variable) for variable in variables]
        self._sides = [self._add_sides(variable) for variable in variables]

    def _add_moments(self, variable: Any) -> list[Any]:
        shape = _matrix_shape(variable)
        return [self._add_slot(variable, name, shape) for name in ("mean", "square")]

    def _add_sides(self, variable: Any) -> list[_Side]:
        return [
            _Side(
                axis,
                self._add_slot(variable, f"factor_{axis}", (size, size)),
                self._add_slot(variable, f"basis_{axis}", (size, size), "identity"),
            )
            for axis, size in enumerate(_matrix_shape(variable))
            if len(variable.shape) > 1 and 1 < size <= self.max_side
        ]

    def _add_slot(
        self, variable: Any, name: str, shape: tuple[int, int], initializer: str = "zeros"
    ) -> Any:
        # Keras's state trees and `.h5` files need every variable to have a name of its own.
        name = f"{name}_of_{self._get_variable_index(variable)}"
        return self.add_variable(shape, initializer, "float32", name=name)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        sides, (mean_slot, square_slot) = self._sides[index], self._moments[index]
        step = ops.cast(self.iterations + 1, "float32")
        gradient = ops.reshape(ops.cast(gradient, "float32"), mean_slot.shape)

        bases = {side.axis: ops.convert_to_tensor(side.basis.value) for side in sides}
        rotated = _into(bases, gradient)
        mean = _blend(mean_slot, rotated, self.beta_1)
        square = _blend(square_slot, ops.square(rotated), self.beta_2)

        correction = ops.sqrt(1 - ops.power(self.beta_2, step))
        floor = self.epsilon * correction + RELATIVE_EPSILON * ops.sqrt(ops.mean(square))
        direction = _out_of(bases, mean / (ops.sqrt(square) + floor))
        rate = ops.cast(learning_rate, "float32") * correction / (1 - ops.power(self.beta_1, step))
        change = ops.reshape(rate * direction, tuple(variable.shape))
        self.assign_sub(variable, ops.cast(change, variable.dtype))
        if sides:  # After the step: a basis fitted to this very gradient would shrink the step.
            mean, square = self._update_sides(sides, bases, gradient, mean, square)
        self.assign(mean_slot, mean)
        self.assign(square_slot, square)

    def _update_sides(
        self, sides: Sequence[_Side], old: dict[int, Any], gradient: Any, mean: Any, square: Any
    ) -> tuple[Any, Any]:
        """Updates the factors, and the bases if that is due. Returns M and V in the bases."""
        stride = max(self.refresh_steps // FACTOR_SAMPLES, 1)
        before = {side.axis: ops.convert_to_tensor(side.factor.value) for side in sides}

        def blended() -> dict[int, Any]:
            decay = self.beta_2**stride
            return {axis: _blend(f, _gram(gradient, axis), decay) for axis, f in before.items()}

        factors = self._every(stride, blended, before)

        def refreshed() -> tuple[Any, Any, Any]:
            new = {axis: _iterate(factors[axis], basis) for axis, basis in old.items()}
            overlaps = {axis: product("ji,jk->ik", old[axis], new[axis]) for axis in old}
            # A new direction's variance is the old ones', weighted by squared overlap.
            weights = {axis: ops.square(overlap) for axis, overlap in overlaps.items()}
            return new, _into(overlaps, mean), _into(weights, square)

        bases, mean, square = self._every(self.refresh_steps, refreshed, (old, mean, square))
        for side in sides:
            self.assign(side.factor, factors[side.axis])
            self.assign(side.basis, bases[side.axis])
        return mean, square

    def _every(self, steps: int, compute: Callable[[], Any], otherwise: Any) -> Any:
        """`compute()` at each of the run's first updates, and then at every `steps`th."""
        if steps == 1:
            return compute()
        done = self.iterations
        due = ops.logical_or(done < self.refresh_steps // 2, done % steps == 0)
        return ops.cond(due, compute, lambda: otherwise)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "beta_1": self.beta_1,
            "beta_2": self.beta_2,
            "epsilon": self.epsilon,
            "refresh_steps": self.refresh_steps,
            "max_side": self.max_side,
            "reference_batch_size": self.reference_batch_size,
        }


def _matrix_shape(variable: Any) -> tuple[int, int]:
    shape = tuple(variable.shape) or (1,)
    return math.prod(shape[:-1]), shape[-1]


def _blend(average: Any, value: Any, decay: float) -> Any:
    return ops.multiply(average, decay) + value * (1 - decay)


def _gram(matrix: Any, axis: int) -> Any:
    return product("ji,jk->ik" if axis else "ij,kj->ik", matrix, matrix)


def _into(bases: dict[int, Any], matrix: Any) -> Any:
    for axis, basis in bases.items():
        matrix = product("ij,jk->ik" if axis else "ij,ik->kj", matrix, basis)
    return matrix


def _out_of(bases: dict[int, Any], matrix: Any) -> Any:
    for axis, basis in bases.items():
        matrix = product("ij,kj->ik" if axis else "ij,ki->kj", matrix, basis)
    return matrix


def _iterate(factor: Any, basis: Any) -> Any:
    """One step of orthogonal iteration. Unlike `eigh`, QR is quick under XLA too."""
    unit = factor / ops.maximum(ops.sum(ops.diagonal(factor)), 1e-30)
    return ops.qr(product("ij,jk->ik", unit, basis) + BASIS_DAMPING * basis)[0]
