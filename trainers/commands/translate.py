"""Translate a file with an exported GNMT model, a line for each line."""

import itertools

from absl import flags

from trainers.config.flags import required
from trainers.startup import start_tensorflow

# Enough to sort into batches of like length. A run that is cut short keeps what it has printed.
_LINES_AT_ONCE = 2048


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The exported SavedModel.", values)
    flags.DEFINE_string("input", None, "A text file with one sentence a line.", values)


def run(values: flags.FlagValues) -> None:
    path, text = required(values, "model_dir"), required(values, "input")
    start_tensorflow()
    from model_zoo.common import text_files
    from model_zoo.gnmt import Translation
    from trainers.runs import exporting, models

    workload = exporting.is_export(path) and models.stored_workload(exporting.description(path))
    if not isinstance(workload, Translation):
        raise ValueError(f"{path} is not an exported translation model. See `date-tf export`.")
    sentences = list(text_files.lines(text))  # A bad file fails before anything is printed.
    export = workload.load_export(path)  # Its variables live only as long as this name.
    for part in itertools.batched(sentences, _LINES_AT_ONCE):
        print(*workload.translate(export.serve, part), sep="\n", flush=True)
