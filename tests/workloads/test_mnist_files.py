import gzip

import numpy as np
import pytest
import samples

from trainers.config import loading
from trainers.runs.workloads import make_workload


def load(folder, split="train", **flags):
    config = loading.load("lenet", flags={"data_dir": folder and str(folder), **flags})
    return make_workload(config).arrays(split)


def npz(folder):
    folder.mkdir()
    (x, y), (x_test, y_test) = samples.digits(60), samples.digits(20)
    np.savez(folder / "mnist.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)


@pytest.mark.parametrize(
    "write",
    [
        samples.mnist,
        lambda folder: samples.mnist(folder, str, bytes),
        lambda folder: samples.mnist(folder, lambda name: name.replace("-idx", ".idx"), bytes),
        lambda folder: samples.mnist(folder, lambda name: f"{name}.gz".upper()),
        lambda folder: samples.mnist(folder, encode=bytes),  # Unzipped by a browser.
        npz,
    ],
)
def test_each_layout_gives_the_same_arrays(write, tmp_path):
    folder = tmp_path / "mes données [1]"
    write(folder)
    (folder / ".DS_Store").write_bytes(b"\0")
    images, labels = load(folder)
    np.testing.assert_array_equal(images[..., 0], samples.digits(60)[0])
    np.testing.assert_array_equal(labels, samples.digits(60)[1])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (gzip.compress(samples.idx(samples.digits(60)[0]))[:-30], "truncated"),
        (samples.idx(samples.digits(60)[0])[:-30], "truncated"),
        (b"", "truncated"),
        (b"<html>Not found</html>", "not an idx file"),
        (samples.idx(samples.digits(59)[0]), "59 images"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(content, words, tmp_path):
    (samples.mnist(tmp_path) / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"train-images-idx3-ubyte.gz.*{words}"):
        load(tmp_path)


def test_tuning_holds_out_the_last_twelfth(real_data):
    folder = real_data("mnist")
    assert [len(load(folder, s, tune=True)[1]) for s in ("train", "validation")] == [55_000, 5_000]
    assert list(load(folder, "test")[1][:5]) == [7, 2, 1, 0, 4]
