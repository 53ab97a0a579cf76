"""Score a run or an export."""

from absl import flags

from trainers.config import loading
from trainers.config.flags import required
from trainers.startup import start_tensorflow


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "A run folder, or an exported SavedModel.", values)
    flags.DEFINE_string("data_dir", None, "The data's folder, if not the run's own.", values)
    flags.DEFINE_enum("split", "test", ["test", "validation"], "The data to score.", values)


def run(values: flags.FlagValues) -> None:
    path = required(values, "model_dir")
    start_tensorflow()
    from trainers.runs import exporting, models, summaries
    from trainers.runs.folder import RunFolder

    is_export = exporting.is_export(path)
    folder = exporting.description(path) if is_export else RunFolder(path)
    workload = models.stored_workload(folder, values.data_dir and loading.absolute(values.data_dir))
    if values.split == "validation" and not (workload.has_validation or workload.tune):
        raise ValueError("This run held out no validation data: it was not trained with --tune.")
    if is_export:
        score = workload.score_export(workload.load_export(path), values.split)
    else:
        score = workload.score(models.trained(folder, workload), values.split)
    print(summaries.score_line(values.split, workload.metric_name, score))
