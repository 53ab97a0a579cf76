"""Every workload through the command line: train, score, export, and score the export."""

import os
import subprocess
import sys

import processes
import pytest
import samples
import toys
import tpu_form

import date_tf
from date_tf.storage.checkpoints import CheckpointFolder
from trainers.config import loading
from trainers.runs import models, workloads


def printed_score(output):
    return float(output.split(": ")[1])


@pytest.mark.parametrize("name", samples.TINY)
def test_trains_under_xla_with_static_shapes_and_exports(name, cli, tmp_path):
    run, export = tmp_path / "my run é", tmp_path / "export"
    flags = samples.tiny_flags(name, tmp_path / "données x")
    with tpu_form.compiled_whole():
        cli("train", *flags, "--epochs=3", f"--model_dir={run}", "--set=score_every_epochs=0")
    losses = CheckpointFolder(str(run / "checkpoints")).load().record["history"]["loss"]
    assert losses[-1] < losses[0]

    cli("export", f"--model_dir={run}", f"--output={export}")
    expected = pytest.approx(samples.result(run)["test"], rel=1e-5)
    assert printed_score(cli("evaluate", f"--model_dir={export}")) == expected
    if name == "gnmt_small":
        (tmp_path / "in.txt").write_text("the cat\n\na dog\n" + "\n" * 3000 + "the cat\n")
        lines = cli("translate", f"--model_dir={export}", "--input=in.txt").split("\n")
        assert len(lines) == 3005 and lines[1] == "" and lines[3003] == lines[0]


@pytest.mark.parametrize("name", ["ptb_small", "gnmt_small", "resnet50_small"])
def test_resumes_exactly(name, tmp_path):
    import keras

    flags = samples.tiny_flags(name, tmp_path / "data")
    assignments = [f.removeprefix("--set=") if "--set" in f else f[2:] for f in flags[1:]]
    workload = workloads.make_workload(loading.load(name, assignments))
    workload.assets = workload.make_assets()
    data = workload.training_data()

    def train(folder, stop_after=None):
        model = models.build(workload, keras.optimizers.SGD(0.01))

        def crash(*_, **__):
            if int(model.optimizer.iterations) == stop_after:
                raise InterruptedError

        crasher = keras.callbacks.LambdaCallback(on_train_batch_begin=crash)
        date_tf.fit(
            model,
            data.x,
            epochs=2,
            callbacks=[crasher],
            checkpoint_dir=folder,
            checkpoint_seconds=0,
        )
        return model

    unbroken = train(None)
    with pytest.raises(InterruptedError):
        train(tmp_path / "run", stop_after=2)
    resumed = train(tmp_path / "run")
    assert resumed.history.resumed_from_step == 2
    toys.assert_close(resumed.get_weights(), unbroken.get_weights(), 0)


def test_carried_state_is_the_same_over_replicas_and_micro_batches(tmp_path):
    job = ["train", *samples.tiny_flags("ptb_small", tmp_path / "data"), "--epochs=2"]
    job.append("--precision=float32")  # bfloat16 would round each piece's gradient.
    splits = {"whole": [], "split": ["--replicas=2", "--micro_batch_size=2"]}
    running = [
        processes.start_cli(
            [*job, *flags, f"--model_dir={tmp_path / name}"], tmp_path / f"{name}.log"
        )
        for name, flags in splits.items()
    ]
    assert [processes.finish(process) for process in running] == [0, 0]
    whole, split = (CheckpointFolder(str(tmp_path / n / "checkpoints")).load() for n in splits)
    toys.assert_close(split.arrays["model"], whole.arrays["model"])
    assert any(array.shape == (6, 2, 2, 8) and array.all() for array in whole.arrays["model"])


SERVE = """
import sys
for name in ("keras", "date_tf", "model_zoo", "trainers"):
    sys.modules[name] = None
import numpy as np, tensorflow as tf
export = tf.saved_model.load(sys.argv[1])
x, y = np.load(sys.argv[2]).values()
assert {v.dtype for v in export.variables if v.dtype.is_floating} == {tf.float32}
alone = export.serve(x[:1])["probabilities"]
for rows in (1, len(x)):
    found = export.signatures["serving_default"](images=x[:rows])
    assert found["probabilities"].shape == (rows, 10) and found["probabilities"].dtype == tf.float32
np.testing.assert_allclose(alone, found["probabilities"][:1], atol=1e-6)
print((found["classes"].numpy() == y).mean(), file=open("accuracy", "w"), flush=True)
"""


def test_a_bfloat16_run_is_served_in_float32_by_tensorflow_alone(cli, tmp_path):
    import numpy as np

    cli("train", "--epochs=3", "--precision=bfloat16", "--model_dir=run")
    cli("export", "--model_dir=run", "--output=export")
    assert "already exists" in cli("export", "--model_dir=run", "--output=export", code=2)
    np.savez("test.npz", *workloads.make_workload(loading.load("digits")).load("test"))
    served = subprocess.run(
        [sys.executable, "-c", SERVE, "export", "test.npz"],
        capture_output=True,
        text=True,
        env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_VERBOSE": "1"},
    )
    assert served.returncode == 0, served.stderr
    assert ",mb1_" not in served.stdout  # oneDNN's convolution of a lone image is very slow.
    expected = pytest.approx(samples.result(tmp_path / "run")["test"], rel=1e-5)
    assert float((tmp_path / "accuracy").read_text()) == expected
    assert printed_score(cli("evaluate", "--model_dir=run")) == expected
