import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import processes
import pytest
import samples

from date_tf.storage import files, lock
from trainers.config import loading, schema
from trainers.runs import code_digest
from trainers.runs.methods import make_plan

ROOT = Path(__file__).parents[2]


def python(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, cwd=ROOT)


def test_the_default_job_passes_95_percent_with_a_quiet_screen(tmp_path):
    done = python("-m", "trainers.main", "train", f"--model_dir={tmp_path}")
    assert (done.returncode, done.stderr) == (0, "")
    result = samples.result(tmp_path)
    assert result["test"] > 0.95
    expected = {"metric": "accuracy", "target": 0.95, "batch_size": 512, "epochs": 60, "steps": 180}
    assert result.items() >= (expected | {"resumed_from_step": 0, "format_version": 1}).items()
    last = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert (last["epoch"], last["test_accuracy"]) == (60, result["test"])
    assert 0 < last["train_seconds"] == result["train_seconds"]
    assert list(tmp_path.glob("tensorboard/events.*"))
    assert loading.load(str(tmp_path / "config.yaml"))["model"]["units"] == 128


def test_help_does_not_import_tensorflow():
    script = "import sys, trainers.main as m; m.main(['train', '--help']); print([*sys.modules])"
    output = python("-c", script).stdout
    assert "--batch_size" in output and "'tensorflow'" not in output and "'numpy'" not in output


def test_plan_prints_what_was_derived(cli, tmp_path):
    output = cli("plan", "--config=lenet", "--batch_size=8192")
    assert all(text in output for text in ("0.005657", "3.2 epochs", "240 (30 epochs", "0.5 to 2"))
    assert "capped" in cli("plan", "--config=lenet", "--batch_size=32768")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", loading.recipe_names())
def test_every_recipe_has_a_plan(name, cli):
    assert "peak learning rate" in cli("plan", f"--config={name}")
    assert "(1 x " in cli("plan", f"--config={name}", "--method=baseline")


@pytest.mark.parametrize("name", schema.OPTIMIZERS)
def test_every_optimizer_has_a_plan(name, cli):
    assert f"date over {name}" in cli("plan", "--config=lenet", f"--optimizer={name}")


@pytest.mark.parametrize(
    ("method", "first", "middle", "last"),
    [
        ("constant", 1, 1, 1),
        ("linear", 16, 16, 16),
        ("sqrt", 4, 4, 4),
        ("legw", 0.2, 4, 4),
        ("roller_coaster", 0.2, 2, 0.05),
        ("exponential", 0.2, 0.4, 4 * 0.01 ** (79 / 80)),
        ("polynomial", 0.2, 1, 4 / 80**2),
        ("goyal", 1, 1.6, 0.016),
    ],
)
def test_each_method_has_its_rates(method, first, middle, last):
    assignments = ["epochs=100", "batch_size=4096", "date.base_warmup_epochs=1.25"]
    plan = make_plan(loading.load("lenet", assignments, {"method": method}), 4096, None)
    rates = [1000 * float(plan.schedule(step)) for step in (0, 60, 99)]
    np.testing.assert_allclose(rates, [first, middle, last], rtol=1e-4)


def test_the_ptb_baseline_halves_its_rate_after_four_epochs():
    plan = make_plan(loading.load("ptb_small", flags={"method": "baseline"}), 200, None)
    assert [float(plan.schedule(step)) for step in (0, 39, 40, 50)] == [1, 1, 0.5, 0.25]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trian"], "Did you mean train?"),
        (["train", "--batchsize=8"], "Did you mean --batch_size?"),
        (["train", "--batch-size=8"], "Did you mean --batch_size?"),
        (["train", "--config=lennet"], "Did you mean lenet?"),
        (["train", "--set=epoch=3"], "Did you mean epochs?"),
        (["train", "--set=learning_rate=3"], "Did you mean optimizers.adam.learning_rate?"),
        (["train", "--set=model.unit=3"], "Did you mean model.units?"),
        (["train", "--set=optimizers.sgd.momentun=0.5"], "Did you mean optimizers.sgd.momentum?"),
        (["train", "--optimizer=adamm"], "Did you mean adam?"),
        (["train", "--set", "epochs"], "key=value"),
        (["train", "--batch_size=many"], "batch_size must be a whole number"),
        (["train", "--batch_size=0"], "at least 1"),
        (["train", "--batch_size=5000"], "larger than the training data"),
        (["train", "--method=baseline", "--batch_size=64"], "its own batch"),
        (["train", "--config=lenet", "--data_dir=nowhere"], "nowhere does not exist"),
        (["train", "lenet"], "Unexpected argument"),
        (["train", "--epochs"], "Missing value"),
        (["export", "--model_dir=run"], "--output is required"),
        (["evaluate", "--model_dir=run"], "not a run folder"),
    ],
)
def test_a_user_error_gets_one_plain_line(words, message, cli):
    output = cli(*words, code=2)
    assert message in output and len(output.splitlines()) == 1


def test_a_run_folder_is_finished_once_and_never_overwritten(cli):
    run = f"ram://{uuid.uuid4().hex}/run"
    job = ["train", "--epochs=2", f"--model_dir={run}"]
    with lock.holding(run):
        assert "in use by a live run" in cli(*job, code=75)
    first, stored = cli(*job), files.read(f"{run}/result.json")
    assert first.endswith(cli(*job, "--micro_batch_size=8"))
    assert "seed is 0 there and 1 here" in cli(*job, "--seed=1", code=2)
    assert "data_dir is unset there" in cli(*job, "--data_dir=other", code=2)
    assert files.read(f"{run}/result.json") == stored
    cli("export", f"--model_dir={run}", f"--output={run}/export")
    assert cli("evaluate", f"--model_dir={run}/export").strip() in first


def test_someone_elses_folder_is_left_alone(cli, tmp_path):
    (tmp_path / "result.json").write_text("mine")
    assert "would overwrite" in cli("train", "--model_dir=.", code=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_divergence_is_a_plain_failure(cli):
    flags = ["--optimizer=sgd", "--method=constant", "--set=optimizers.sgd.learning_rate=1e20"]
    assert "not finite at step 2" in cli("train", *flags, code=1)


def test_the_worked_example_gets_every_subcommand(cli, tmp_path):
    shutil.copytree(ROOT / "examples" / "own_workload", tmp_path / "configs")
    (tmp_path / "trainers").mkdir()
    (tmp_path / "trainers" / "__init__.py").write_text("raise SystemExit")
    config = "--config=configs/tumours.yaml"
    assert "16 x 8" in cli("plan", config)
    trained = cli("train", config, "--model_dir=run")
    assert samples.result(tmp_path / "run")["test"] > 0.93
    cli("export", "--model_dir=run", "--output=export")
    assert cli("evaluate", "--model_dir=export").strip() in trained

    source = tmp_path / "configs" / "tumours.py"
    source.write_text(source.read_text().replace("relu", "tanh"))
    assert "workload_code is" in cli("train", config, "--model_dir=run", code=2)

    source = tmp_path / "configs" / "broken.py"
    source.write_text("import keras\nkeras.nonsense\n")
    assert "broken.py, line 2: AttributeError" in cli(
        "plan", config, f"--set=workload={source}", code=2
    )


def test_a_run_of_the_first_release_is_found_by_its_digest(cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "own_workload", tmp_path / "configs")
    flags = ["--config=configs/tumours.yaml", "--epochs=1"]
    with monkeypatch.context() as patch:
        patch.setattr(code_digest, "digest", code_digest.first_release_digest)
        trained = cli("train", *flags)
    (folder,) = (tmp_path / "runs").iterdir()
    assert cli("train", *flags) in trained
    assert "Epoch" not in cli("train", *flags, f"--model_dir={folder}")

    source = tmp_path / "configs" / "tumours.py"
    source.write_text(source.read_text().replace("relu", "tanh"))
    assert "workload_code is" in cli("train", *flags, f"--model_dir={folder}", code=2)


def _threads_after_training(folder, share):
    import tensorflow as tf

    from trainers.main import main

    os.environ.pop("TF_NUM_INTRAOP_THREADS", None)
    assert not main(["train", "--epochs=1", f"--model_dir={folder}", f"--set=core_share={share}"])
    return tf.config.threading.get_intra_op_parallelism_threads()


def test_core_share_sets_the_threads_of_an_operation(tmp_path):
    runs = [(tmp_path / "few", 0.001), (tmp_path / "all", 1)]
    assert processes.call_each(_threads_after_training, runs) == [1, 0]
