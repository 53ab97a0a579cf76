"""TensorFlow's one-pass kernels for what Keras spells out as many operations.

They are quicker to trace as well as to run. Where none applies, Keras's own code runs, which XLA
fuses for a large weight.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops
from keras.src.utils.module_utils import tensorflow as tf  # Imported on first use.

from date_tf.distribute.hardware import has_accelerator
from date_tf.optimizers.precise import widened

# (gradient, variable, learning rate)
type UpdateStep = Callable[[Any, Any, Any], None]

# Compiling takes 0.1 s a weight, which one of this many values repays within ten updates.
_WORTH_COMPILING_VALUES = 2**22


def half_sum_of_squares(tensor: Any) -> Any:
    tensor = widened(tensor)  # float16 squares overflow.
    return tf.nn.l2_loss(tensor) if _on_tensorflow() else ops.sum(ops.square(tensor)) / 2


def update_step_of(optimizer: Any) -> UpdateStep:
    """`optimizer.update_step` for its present iteration."""
    kernel = _KERNELS.get(type(optimizer))  # A subclass may have a rule of its own.
    if kernel is None or not _on_tensorflow():
        return optimizer.update_step
    fused = kernel(optimizer)

    def update_step(gradient: Any, variable: Any, learning_rate: Any) -> None:
        is_plain = (
            isinstance(variable, keras.Variable)
            and not isinstance(variable._value, tf.distribute.DistributedValues)
            and variable.dtype == gradient.dtype == "float32"
        )
        (fused if is_plain else optimizer.update_step)(gradient, variable, learning_rate)

    return update_step


def _compiled_if_large(optimizer: Any) -> UpdateStep:
    if tf.executing_eagerly() or has_accelerator() or not tf.test.is_built_with_xla():
        return optimizer.update_step

    def update_step(gradient: Any, variable: Any, learning_rate: Any) -> None:
        def update(gradient: Any, learning_rate: Any) -> None:
            optimizer.update_step(gradient, variable, learning_rate)

        if math.prod(variable.shape) >= _WORTH_COMPILING_VALUES:
            update = tf.function(update, autograph=False, jit_compile=True)
        update(gradient, learning_rate)

    return update_step


def _adam(optimizer: Any) -> UpdateStep:
    if optimizer.amsgrad:
        return _compiled_if_large(optimizer)
    step = tf.cast(optimizer.iterations + 1, tf.float32)
    settings = {
        name: tf.cast(value, tf.float32)
        for name, value in (
            ("beta1", optimizer.beta_1),
            ("beta2", optimizer.beta_2),
            ("epsilon", optimizer.epsilon),
        )
    }
    powers = {f"{name}_power": settings[name] ** step for name in ("beta1", "beta2")}

    def update_step(gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = optimizer._get_variable_index(variable)
        tf.raw_ops.ResourceApplyAdam(
            var=_handle(variable),
            m=_handle(optimizer._momentums[index]),
            v=_handle(optimizer._velocities[index]),
            grad=gradient,
            lr=learning_rate,
            **settings,
            **powers,
        )

    return update_step


def _sgd(optimizer: Any) -> UpdateStep:
    momentum = tf.cast(optimizer.momentum, tf.float32)

    def update_step(gradient: Any, variable: Any, learning_rate: Any) -> None:
        if not optimizer.momentum:
            tf.raw_ops.ResourceApplyGradientDescent(
                var=_handle(variable), alpha=learning_rate, delta=gradient
            )
            return
        tf.raw_ops.ResourceApplyKerasMomentum(
            var=_handle(variable),
            accum=_handle(optimizer.momentums[optimizer._get_variable_index(variable)]),
            grad=gradient,
            lr=learning_rate,
            momentum=momentum,
            use_nesterov=optimizer.nesterov,
        )

    return update_step


def _on_tensorflow() -> bool:
    return keras.backend.backend() == "tensorflow"


def _handle(variable: Any) -> Any:
    return variable._value.handle


_KERNELS = {
    keras.optimizers.Adam: _adam,
    keras.optimizers.AdamW: _adam,
    keras.optimizers.SGD: _sgd,
    keras.optimizers.Adadelta: _compiled_if_large,
    keras.optimizers.Adagrad: _compiled_if_large,
    keras.optimizers.Adamax: _compiled_if_large,
    keras.optimizers.Ftrl: _compiled_if_large,
    keras.optimizers.Lamb: _compiled_if_large,
    keras.optimizers.Lion: _compiled_if_large,
    keras.optimizers.Nadam: _compiled_if_large,
    keras.optimizers.RMSprop: _compiled_if_large,
}
