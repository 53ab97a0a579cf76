"""Runs a config to its result, through `date_tf.fit` as any user would."""

import contextlib
import dataclasses
from typing import Any

import keras

import date_tf
from date_tf.distribute.cluster import Cluster
from date_tf.inputs.arrays import as_arrays, rows_of
from date_tf.inputs.sources import is_stream
from date_tf.storage import lock
from model_zoo import TrainingData, Workload
from trainers.config import schema
from trainers.config.schema import Config
from trainers.runs import code_digest, models, precision, summaries
from trainers.runs.advising import advise
from trainers.runs.folder import RunFolder, default_path
from trainers.runs.methods import Plan, make_plan
from trainers.runs.recording import Recorder, Scorer
from trainers.runs.workloads import make_workload, with_workload_defaults
from trainers.startup import share_cores

_FROM_HISTORY = ("steps", "resumed_from_step", "train_seconds", "micro_batch_size")
_DIAGNOSTIC_EXAMPLES = 1024


def strategy_for(config: Config) -> Any:
    share_cores(config["core_share"])
    return date_tf.get_strategy(config["strategy"], tpu=config["tpu"], replicas=config["replicas"])


def train(config: Config, model_dir: str | None, advised: bool = False) -> None:
    """Starts or resumes the run, or finds it finished, and prints its result.

    If `advised`, a new run takes its batch size from `date_tf.advise`.
    """
    strategy = strategy_for(config)
    cluster = Cluster(strategy)
    config = with_workload_defaults(config)
    if config["workload_code"]:
        config |= cluster.from_chief(lambda: _first_release_code(config, model_dir, advised))
    folder = _folder(config, model_dir, advised)
    if advised and config["method"] != "baseline":
        config |= {"batch_size": _advised_batch_size(config, folder, strategy, cluster)}
    with cluster.watching(), contextlib.ExitStack() as stack:

        def open_folder() -> dict[str, Any] | None:
            folder.refuse_other_run(config)
            if result := folder.result():
                return result
            stack.enter_context(lock.holding(folder.path))
            folder.refuse_other_run(config)  # One may have come and gone before we held it.
            return None

        result = cluster.from_chief(open_folder)
        if result is None:
            result = _run(config, folder, strategy, cluster)
            cluster.from_chief(lambda: folder.finish(config, result))
    if cluster.is_chief:
        print(f"{summaries.result_line(result)}\nRun folder: {folder.path}")
    if result["diverged"]:
        raise date_tf.NonFiniteLossError(result["diverged"], result["steps"] + 1)


def _folder(config: Config, model_dir: str | None, advised: bool) -> RunFolder:
    return RunFolder(model_dir or default_path(config | ({"batch_size": None} if advised else {})))


def _first_release_code(config: Config, model_dir: str | None, advised: bool) -> Config:
    """The digest under which release 0.1.0 began this run, if it did. The run keeps it."""
    code = {"workload_code": code_digest.first_release_digest(config["workload"])}
    folder = _folder(config | code, model_dir, advised)
    return code if folder.is_run() and code.items() <= folder.config().items() else {}


def _advised_batch_size(config: Config, folder: RunFolder, strategy: Any, cluster: Cluster) -> int:
    if stored := cluster.from_chief(lambda: folder.is_run() and folder.config()["batch_size"]):
        return stored
    advice = advise(config, strategy)
    if cluster.is_chief:
        print(dataclasses.replace(advice, usage=""), flush=True)
    return cluster.from_chief(lambda: advice.fastest_batch_size)


def _run(config: Config, folder: RunFolder, strategy: Any, cluster: Cluster) -> dict[str, Any]:
    workload = make_workload(config)

    def settle() -> tuple[dict[str, bytes], str]:
        if not folder.has_checkpoint():
            return workload.make_assets(), precision.resolve(config["precision"], strategy)
        dtype = folder.config()["precision"]
        if config["precision"] not in ("auto", dtype):
            raise ValueError(
                f"{folder.path} holds a different run: precision is {dtype!r} there and "
                f"{config['precision']!r} here."
            )
        return folder.assets(), dtype

    workload.assets, dtype = cluster.from_chief(settle)
    config = config | {"precision": dtype}
    data = workload.training_data()
    with strategy.scope():
        plan = make_plan(config, data.num_examples, data.steps_per_epoch)
        model = models.build(workload, plan.optimizer, dtype)
    listeners = [*_scoring(config, workload), *_diagnostics(config, data, plan)]
    cluster.from_chief(
        lambda: None if folder.has_checkpoint() else folder.begin(config, workload.assets)
    )
    if cluster.is_chief:
        print(summaries.plan_table(config, plan), flush=True)
        listeners.append(Recorder(folder, plan))

    result = _unscored_result(config, workload, model, plan, strategy)
    try:
        history = date_tf.fit(
            model,
            data.x,
            data.y,
            batch_size=config["batch_size"],
            epochs=config["epochs"],
            callbacks=listeners,
            micro_batch_size=config["micro_batch_size"],
            micro_batches_at_once=config["micro_batches_at_once"],
            jit_compile="auto" if config["jit_compile"] is None else config["jit_compile"],
            seed=config["seed"],
            checkpoint_dir=folder.checkpoints,
            checkpoint_seconds=config["checkpoint_seconds"],
        )
    except date_tf.NonFiniteLossError as error:
        if error.bad_input:  # Not the run's own result: it can go on once the data is mended.
            raise
        return result | {"diverged": str(error), "steps": error.step - 1}
    if dtype != "float32":  # Score what will be exported.
        weights = model.get_weights()
        with strategy.scope():
            model = models.build(workload)
        model.set_weights(weights)
    validating = workload.has_validation or config["tune"]
    return result | {
        "test": None if config["tune"] else workload.score(model, "test"),
        "validation": workload.score(model, "validation") if validating else None,
        **{key: getattr(history, key) for key in _FROM_HISTORY},
    }


def _diagnostics(config: Config, data: TrainingData, plan: Plan) -> list[Any]:
    if not config["diagnostics"]:
        return []
    sample = [data.x]
    if not is_stream(data.x):
        step = max(data.num_examples // _DIAGNOSTIC_EXAMPLES, 1)
        sample = [rows_of(as_arrays(part), slice(None, None, step)) for part in (data.x, data.y)]
    loggers = [date_tf.CurvatureLogger(*sample), date_tf.NoiseScaleLogger(*sample)]
    return loggers + [date_tf.TrustRatioLogger()] * isinstance(plan.optimizer, date_tf.DATE)


def _scoring(config: Config, workload: Workload) -> list[Any]:
    validating = workload.has_validation or config["tune"]
    scorer = Scorer(workload, "validation" if validating else "test", config["score_every_epochs"])
    if not config["keep_best"]:
        return [scorer]
    if not validating or config["score_every_epochs"] != 1:
        raise ValueError("keep_best needs validation data, and score_every_epochs=1.")
    mode = "max" if workload.higher_is_better else "min"
    keeper = keras.callbacks.EarlyStopping(
        scorer.key, patience=config["epochs"], mode=mode, restore_best_weights=True
    )
    return [scorer, keeper]


def _unscored_result(
    config: Config, workload: Workload, model: Any, plan: Plan, strategy: Any
) -> dict[str, Any]:
    copied = ("target", "method", "optimizer", "batch_size", "epochs", "seed", "precision")
    return {
        "format_version": schema.FORMAT_VERSION,
        "metric": workload.metric_name,
        "higher_is_better": workload.higher_is_better,
        **dict.fromkeys(("test", "validation", "diverged", *_FROM_HISTORY)),
        **{key: config[key] for key in copied},
        "num_examples": plan.derived.num_examples,
        "steps_per_epoch": plan.total_steps // config["epochs"],
        "parameters": sum(weight.shape.num_elements() for weight in model.trainable_weights),
        "replicas": strategy.num_replicas_in_sync,
    }
