import gzip

import numpy as np
import pytest
import samples
import tensorflow as tf

from model_zoo.gnmt import parallel_text, subwords
from model_zoo.gnmt.batches import EncodedPairs, of_like_length
from model_zoo.ptb import corpus

CLEAN = "the cat sat\na café\nthe dog\n"
FORMS = {
    "clean": CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "no final newline": CLEAN.strip().encode(),
    "blank last lines": (CLEAN + "\n\n").encode(),
    "next line": CLEAN.replace("cat ", "cat\x85").encode(),
    "tabs and spaces": CLEAN.replace(" ", "\t\xa0 ").encode(),
    "carriage return in a line": CLEAN.replace("cat ", "cat\r").encode(),
}
# An export is handed strings, which have none of these forms.
FILE_FORMS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "decomposed accents": CLEAN.replace("é", "e\u0301").encode(),
}


@pytest.mark.parametrize("form", FORMS | FILE_FORMS)
def test_each_form_reads_as_the_clean_file(form, tmp_path):
    for name in ("Train.TXT", "TRAIN.EN", "._train.en"):
        (tmp_path / name).write_bytes((FORMS | FILE_FORMS)[form])
    (tmp_path / "train.de").write_bytes(FORMS["clean"])
    pairs = list(parallel_text.from_files(str(tmp_path), "train", "en", "de"))
    assert pairs == [(line, line) for line in CLEAN.splitlines()]

    path = corpus.path_of(str(tmp_path), "train")
    vocabulary = corpus.make_vocabulary(path, 6)
    assert vocabulary == ["<eos>", "<unk>", "the", "a", "café", "cat"]
    expected = [2, 5, 1, 0, 3, 4, 0, 2, 1, 0]
    assert list(corpus.encode_file(path, vocabulary)) == expected
    if form in FORMS:
        ids, lengths = corpus.encode_texts(
            tf.constant([FORMS[form]]), corpus.make_table(vocabulary)
        )
        assert (list(ids[0].numpy()), int(lengths[0])) == ([0, *expected], 10)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"one\ntwo\n", "train.en has 2 and .*train.de has 3"),
        (CLEAN.encode("utf-16"), "train.en is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "train.en is not UTF-8"),
        (CLEAN.encode("cp1252"), "train.en is not UTF-8"),
        (FILE_FORMS["gzip"][:-9], "train.en is truncated"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(content, words, tmp_path):
    (tmp_path / "train.en").write_bytes(content)
    (tmp_path / "train.de").write_bytes(FORMS["clean"])
    with pytest.raises(ValueError, match=words):
        list(parallel_text.from_files(str(tmp_path), "train", "en", "de"))


def test_an_empty_split_and_a_batch_larger_than_the_data_are_named(cli, tmp_path):
    flags = samples.tiny_flags("ptb_small", tmp_path / "data")
    assert "larger than the data" in cli("train", *flags, "--batch_size=640", code=2)
    (tmp_path / "data" / "valid.txt").write_text("\n")
    assert "valid.txt is empty" in cli("train", *flags, code=2)


def test_an_epoch_holds_each_pair_once_in_a_few_shapes():
    lines = [" ".join(["cat"] * (n % 20) + [f"{n:b}"]) for n in range(64)]
    pieces = subwords.Subwords(subwords.train(iter(lines), 40))
    pairs = EncodedPairs(iter([(line, line) for line in [*lines, "", "cat " * 50]]), pieces, 30)
    batches = list(pairs.epoch(8, 10, [0], 0).as_numpy_iterator())
    assert {batch["source"].shape for batch in batches} <= {(8, 10), (8, 20), (8, 30)}
    assert sorted(s for batch in batches for s in pieces.decode(batch["target"])) == sorted(lines)


def test_a_long_line_is_not_translated_with_a_batch_of_short_ones():
    sentences = [[5] * length for length in [20_000, 1, *[10] * 70, 3000]]
    batches = list(of_like_length(sentences))
    assert batches == [list(range(2, 66)), list(range(66, 72)), [72], [0]]


def test_the_real_corpora_have_their_published_sizes(real_data):
    path = corpus.path_of(str(real_data("ptb")), "train")
    vocabulary = corpus.make_vocabulary(path, 10**6)
    tokens = corpus.encode_file(path, vocabulary)
    assert (len(vocabulary), len(tokens), np.sum(tokens == 0)) == (10_000, 929_589, 42_068)
    assert (
        sum(1 for _ in parallel_text.from_files(str(real_data("wmt")), "train", "en", "de"))
        == 43_071
    )
