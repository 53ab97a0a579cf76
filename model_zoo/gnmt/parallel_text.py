"""Sentence pairs from parallel files or from TensorFlow Datasets, a pair at a time."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from date_tf.storage import files
from model_zoo.common import catalog, data_files, text_files

type Pair = tuple[str, str]
_WHAT_TO_FETCH = (
    "Put parallel files such as train.en and train.de in a folder, pass --data_dir=FOLDER, and "
    "name them in the config's data.train, data.validation and data.test."
)


def from_files(folder: str, name: str, source: str, target: str) -> Iterator[Pair]:
    """The pairs of NAME.SOURCE and NAME.TARGET, or of every such pair in the folder NAME."""
    stems = [name]
    if tf.io.gfile.isdir(files.join(folder, name)):
        folder = files.join(folder, name)
        side = re.compile(rf"(.+)\.({re.escape(source)}|{re.escape(target)})(\.gz)?", re.IGNORECASE)
        matches = filter(None, map(side.fullmatch, data_files.visible_names(folder)))
        stems = sorted({match[1].lower() for match in matches})
    empty = True
    for stem in stems:
        for pair in _aligned(*(_find(folder, stem, language) for language in (source, target))):
            empty = empty and not any(pair)
            yield pair
    if empty:
        raise ValueError(f"The split {name!r} in {folder} is empty.")


def _find(folder: str, stem: str, language: str) -> str:
    path = data_files.find(folder, re.escape(f"{stem}.{language}"))
    if path is None:
        raise FileNotFoundError(f"{folder} has no {stem}.{language}. {_WHAT_TO_FETCH}")
    return path


def _aligned(*paths: str) -> Iterator[Pair]:
    counts, blanks = [0, 0], 0
    for pair in itertools.zip_longest(*map(text_files.lines, paths)):
        counts = [count + (line is not None) for count, line in zip(counts, pair, strict=True)]
        if not any(pair):  # Held back: blank lines at the very end are an editor's, not pairs.
            blanks += 1
        elif None in pair:
            blanks = -(2**62)
        else:
            yield from [("", "")] * blanks
            yield pair[0], pair[1]
            blanks = 0
    if blanks < 0:
        raise ValueError(
            f"Parallel files must have as many lines as each other, but {paths[0]} has "
            f"{counts[0]:,} and {paths[1]} has {counts[1]:,}."
        )


def from_catalog(split: str, source: str, target: str) -> Iterator[Pair]:
    """WMT16's training set; newstest2013 to validate and newstest2014 to test, as MLPerf did."""
    if {source, target} != {"de", "en"}:
        raise ValueError(f"Only English and German are fetched for you. {_WHAT_TO_FETCH}")
    site = "http://data.statmt.org/wmt19/translation-task/dev.tgz"
    if split == "train":
        builder = catalog.prepared("wmt16_translate/de-en", site, _WHAT_TO_FETCH)
    else:
        builder = catalog.prepared("wmt_translate", site, _WHAT_TO_FETCH, config=_newstests())
    for pair in builder.as_dataset(split=split).as_numpy_iterator():
        yield " ".join(pair[source].decode().split()), " ".join(pair[target].decode().split())


def _newstests() -> Any:
    from tensorflow_datasets.translate import wmt

    return wmt.WmtConfig(
        version="1.0.0",
        language_pair=("de", "en"),
        subsets={"validation": ["newstest2013"], "test": ["newstest2014"]},
    )
