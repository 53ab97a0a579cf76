import functools
import os

import keras
import processes
import pytest
import replica_cases
import tensorflow as tf
import toys

import date_tf
from date_tf.loop.steps import Steps

# Each replica is traced and compiled by itself, so most cases run on just one number of them.
CORE = ["evaluation_counts_each_example_once", "overflow_on_the_last_replica"]
ONLY_ON_TWO = [
    "micro_batches_under_xla",
    "tpu_shapes_in_equal_pieces",
    "a_callback_on_the_chief_alone",
    "a_long_message_from_the_chief",
]
SETUPS = {
    2: [*CORE, "everything_at_once", "tpu_shapes_in_equal_pieces"],
    4: [name for name in replica_cases.CASES if name not in ONLY_ON_TWO],
    8: [*CORE, "micro_batches"],
    "two workers": [
        *CORE,
        "micro_batches_under_xla",
        "bare_optimizer_with_accumulation",
        "soap",
        "noise_from_tensorflow",
        "odd_uses_of_variables",
        "metrics_that_keep_no_sum",
        "a_callback_on_the_chief_alone",
        "a_long_message_from_the_chief",
    ],
}


@functools.cache
def results_on(setup):
    """Each process's results."""
    names = SETUPS.get(setup, list(replica_cases.CASES))
    if setup == "two workers":
        cluster = processes.loopback_cluster(2)
        return processes.call_each(replica_cases.run, [(names, None, each) for each in cluster])
    return [processes.call(replica_cases.run, names, setup)]


@pytest.mark.parametrize(("setup", "case"), [(s, c) for s, cases in SETUPS.items() for c in cases])
def test_agrees_with_one_device(setup, case):
    (one_device,), (chief, *others) = results_on(None), results_on(setup)
    toys.assert_close(chief[case], one_device[case])
    for worker in others:
        toys.assert_close(worker[case], chief[case], 0)


def _graph_of_a_step():
    """Counts the all-reduces that are traced, and the compiled functions that multiply matrices."""
    strategy, reductions, graphs = date_tf.get_strategy(replicas=2), [], []
    all_reduce, run = tf.distribute.ReplicaContext.all_reduce, Steps.run

    def counting(context, *arguments):
        if context.num_replicas_in_sync > 1:
            reductions.append(1)
        return all_reduce(context, *arguments)

    def recording(steps, iterator, metrics, count):
        outcome = run(steps, iterator, metrics, count)
        graphs.append(steps._pass.function_def)
        return outcome

    tf.distribute.ReplicaContext.all_reduce, Steps.run = counting, recording
    with strategy.scope():
        model = toys.classifier(jit_compile=True)
    date_tf.fit(model, *toys.data(), micro_batch_size=2, verbose=0)
    products = sum(node.op == "MatMul" for node in graphs[0].node_def)
    return len(reductions), graphs[0].attr["_XlaMustCompile"].b, products


def test_passes_stay_compiled_and_gradients_are_reduced_once():
    # One call on each of the two replicas; two products forward and three backward.
    assert processes.call(_graph_of_a_step) == (2, True, 5)


def _half_or_rest(replicas, folder, stop_at):
    class Crash(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            if int(self.model.optimizer.iterations.numpy()) == stop_at:
                raise InterruptedError

    with date_tf.get_strategy(replicas=replicas).scope():
        model = toys.classifier()
    try:
        date_tf.fit(
            model, *toys.data(), callbacks=[Crash()], checkpoint_dir=folder, checkpoint_seconds=0
        )
    except InterruptedError:
        return None
    return model.history.resumed_from_step, model.get_weights()


def test_a_run_resumes_on_another_number_of_replicas(tmp_path):
    assert processes.call(_half_or_rest, 4, tmp_path, 7) is None
    resumed, unbroken = processes.call_each(_half_or_rest, [(3, tmp_path, 0), (None, None, 0)])
    assert resumed[0] == 6
    toys.assert_close(resumed[1], unbroken[1])


def _train_on_own_shuffle(tf_config, seed):
    os.environ["TF_CONFIG"] = tf_config
    with date_tf.get_strategy().scope():
        model = toys.classifier()
    dataset = tf.data.Dataset.from_tensor_slices(toys.data()).shuffle(50, seed=seed).batch(16)
    with pytest.raises(ValueError) as raised:
        date_tf.fit(model, dataset, verbose=0)
    return str(raised.value)


def test_workers_that_read_different_batches_are_stopped():
    cluster = processes.loopback_cluster(2)
    messages = processes.call_each(_train_on_own_shuffle, [(cluster[0], 1), (cluster[1], 2)])
    assert all("different batches" in message for message in messages)
