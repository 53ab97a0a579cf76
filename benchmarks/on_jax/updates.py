"""Updates a second, with no forward or backward pass, beside Optax's LARS and LAMB."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.on_jax import device_megabytes, optimizers, shapes, start_jax
from benchmarks.throughput.turns import Clock, Row, header, race

_PEERS = {
    "LARS": ["`optax.lars`"],
    "DATE over momentum": ["`optax.lars`", "momentum"],
    "DATE over Adam": ["`optax.lamb`", "Adam"],
    "DATE over SOAP": ["`optax.lamb`"],
}
# In one compiled loop. From Python, handing over the arrays would take longer than an update.
_UPDATES = 200
_SOAP_UPDATES = 5

# (state, gradients, weights) to (weights, state)
type Update = Callable[[Any, Any, Any], tuple[Any, Any]]


def rows(turns: int) -> Iterator[str]:
    yield header("updates/s")
    names = dict.fromkeys(name for ours, peers in _PEERS.items() for name in (ours, *peers))
    for model in (shapes.resnet50, shapes.gnmt):
        contenders = {name: functools.partial(_time, name, model()) for name in names}
        results = race(contenders, turns, megabytes=device_megabytes)
        for ours, peers in _PEERS.items():
            for peer in peers:
                yield str(Row(f"`{model.__name__}`, {ours}", peer, results[ours], results[peer]))


def prepared(name: str, weights: list[Any]) -> tuple[Update, Any]:
    """The named optimizer as a pure function, and its first state."""
    import keras
    import optax

    if "optax" in name:
        rule = optimizers.on_optax(name)

        def update(state: Any, gradients: Any, weights: Any) -> tuple[Any, Any]:
            changes, state = rule.update(gradients, state, weights)
            return optax.apply_updates(weights, changes), state

        return update, rule.init(weights)
    optimizer = optimizers.on_keras(name)
    optimizer.build([keras.Variable(weight) for weight in weights])
    return optimizer.stateless_apply, [variable.value for variable in optimizer.variables]


def _time(name: str, sizes: shapes.Shapes, clock: Clock) -> None:
    start_jax()
    import jax
    import numpy as np

    rng, count = np.random.default_rng(0), _SOAP_UPDATES if "SOAP" in name else _UPDATES
    weights, gradients = (
        [jax.device_put(scale * rng.standard_normal(size, "float32")) for size in sizes]
        for scale in (0.05, 0.001)
    )
    update, state = prepared(name, weights)

    def step(_: Any, carried: Any) -> Any:
        # Or XLA would see that the gradients never change, and take their norms only once.
        gradients, weights, state = jax.lax.optimization_barrier(carried)
        return gradients, *update(state, gradients, weights)

    run = jax.jit(functools.partial(jax.lax.fori_loop, 0, count, step), donate_argnums=0)
    carried = gradients, weights, state
    run = run.lower(carried).compile()
    while True:
        clock.begin()
        carried = jax.block_until_ready(run(carried))
        clock.end(count)
