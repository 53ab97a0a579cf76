import functools

import keras
import numpy as np
import oracles
import pytest
import toys

from date_tf import DATE, SOAP
from date_tf.optimizers import precise


@pytest.fixture
def products_round_as_on_a_tpu(monkeypatch):
    einsum = keras.ops.einsum

    def rounding(subscripts, *operands):
        rounded = [keras.ops.cast(keras.ops.cast(o, "bfloat16"), "float32") for o in operands]
        return einsum(subscripts, *rounded)

    monkeypatch.setattr(keras.ops, "einsum", rounding)
    monkeypatch.setattr(precise, "has_accelerator", lambda: True)


@pytest.mark.parametrize(
    "settings",
    [*({"refresh_steps": steps} for steps in (1, 4, 32)), {"refresh_steps": 1, "max_side": 4}],
)
def test_matches_the_oracle(settings, monkeypatch):
    if keras.backend.backend() == "jax":  # It would compile both branches again at every step.
        monkeypatch.setattr(keras.ops, "cond", lambda holds, yes, no: yes() if holds else no())
    weights, steps = toys.problem(steps=8 + settings["refresh_steps"])
    rule = functools.partial(oracles.soap, **settings)
    expected = oracles.run(rule, weights, steps, lambda _: 0.01, weight_decay=0.2, clipnorm=9.0)
    found = toys.applied(SOAP(0.01, weight_decay=0.2, clipnorm=9.0, **settings), weights, steps)
    toys.assert_close(found, expected, 1e-4)


def test_matches_the_oracle_where_products_round(products_round_as_on_a_tpu, monkeypatch):
    test_matches_the_oracle({"refresh_steps": 1}, monkeypatch)


def test_the_basis_converges_to_the_eigenvectors():
    gradient = np.random.default_rng(0).normal(size=(4, 6)).astype("float32")
    optimizer = SOAP(0.01, refresh_steps=1)
    toys.applied(optimizer, [gradient], [[gradient]] * 40)
    basis = next(v for v in optimizer.variables if v.name.startswith("basis")).numpy()
    exact = np.linalg.eigh(gradient @ gradient.T)[1][:, ::-1]
    np.testing.assert_allclose(abs(basis.T @ exact), np.eye(4), atol=1e-3)


def test_zero_and_rank_one_gradients_move_only_what_they_should():
    weights, rank_one = (
        np.ones((6, 4), "f"),
        np.outer([1, 2, 0, 0, 0, 0], [1, -1, 3, 0]).astype("f"),
    )
    steps = [[0 * rank_one]] * 2 + [[rank_one]] * 3 + [[0 * rank_one]]
    (found,) = toys.applied(SOAP(0.01, weight_decay=None), [weights], steps)
    np.testing.assert_array_equal(np.sign((weights - found).round(4)), np.sign(rank_one))


def test_a_vocabulary_gets_no_factor():
    optimizer = SOAP()
    optimizer.build([keras.Variable(np.zeros((5000, 8), "f"))])
    sizes = sum(np.prod(variable.shape) for variable in optimizer.variables if variable.ndim == 2)
    assert sizes == 2 * 5000 * 8 + 2 * 8 * 8


@pytest.mark.parametrize("base", [{}, {"base_batch_size": 32}, {"base_batch_size": 4096}])
def test_the_default_rate_does_not_hang_on_the_base_batch(base):
    optimizer = DATE(SOAP(), batch_size=4096, epochs=10, num_examples=40_960, **base)
    assert optimizer.schedule.peak_learning_rate == pytest.approx(4 * 0.008)
    assert (optimizer.lower_limit, optimizer.upper_limit) == (1, 1)


def test_a_tuned_rate_belongs_to_the_base_batch():
    optimizer = DATE(SOAP(0.004), base_batch_size=1024, batch_size=4096, base_steps=400)
    assert optimizer.schedule.peak_learning_rate == pytest.approx(2 * 0.004)


def test_a_length_in_steps_is_counted_at_the_users_base_batch():
    assert (
        DATE(SOAP(), base_batch_size=32, batch_size=1024, base_steps=3200).schedule.total_steps
        == 100
    )


def test_memory_and_refreshes_follow_the_batch():
    def derived(batch_size):
        inner = DATE(SOAP(), batch_size=batch_size, epochs=30, num_examples=60_000).wrapped
        return inner.beta_1, inner.beta_2, inner.refresh_steps

    assert derived(256) == (0.9, 0.95, 10)
    assert derived(32768) == (0.75, 0.875, 1)


@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_learns_under_xla_in_each_precision(dtype, policy):
    policy(dtype)
    model = toys.classifier(toys.date(SOAP(0.02), epochs=10), jit_compile=True)
    history = model.fit(*toys.data(48), batch_size=16, epochs=10, verbose=0).history
    assert history["accuracy"][-1] > 0.9
