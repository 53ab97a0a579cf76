"""TensorFlow Datasets' own builders, on tiny archives in the layouts of the real ones."""

import io
import socket
import tarfile
from unittest import mock

import numpy as np
import pytest
import samples
import tensorflow_datasets as tfds
from PIL import Image

from model_zoo.common import catalog
from model_zoo.gnmt import parallel_text
from model_zoo.resnet50 import images, records
from trainers.config import loading
from trainers.runs.workloads import make_workload


@pytest.fixture(autouse=True)
def offline_catalog(tmp_path, monkeypatch):
    builder = tfds.builder
    monkeypatch.setattr(tfds, "builder", lambda *a, **k: builder(*a, **k, data_dir=tmp_path))
    monkeypatch.setattr(socket, "create_connection", mock.Mock(side_effect=OSError("offline")))


def load_mnist(split):
    return make_workload(loading.load("lenet")).load(split)


def tar(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def grey_jpeg(level):
    stream = io.BytesIO()
    Image.new("L", (12, 9), level).save(stream, "JPEG")
    return stream.getvalue()


def test_with_no_network_it_says_what_to_fetch():
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte.gz.*--data_dir"):
        load_mnist("train")
    with pytest.raises(FileNotFoundError, match="wmt16_translate.*train.en"):
        next(parallel_text.from_catalog("train", "en", "de"))
    with pytest.raises(FileNotFoundError, match="(?s)ILSVRC2012_img_train.tar.*--data_dir"):
        records.find(None, tune=False)


def test_mnist(monkeypatch):
    def splits(self, manager):
        pairs = zip(*samples.digits(20), strict=True)
        return {"test": enumerate({"image": x[..., None], "label": y} for x, y in pairs)}

    monkeypatch.setattr(tfds.builder_cls("mnist"), "_split_generators", splits)
    monkeypatch.setattr(catalog, "_answers", lambda url: True)
    found, labels = load_mnist("test")
    np.testing.assert_array_equal(found[:, :, 0, 0].argmax(1), 2 * labels + 4)
    assert len(labels) == 20


def test_wmt_trains_on_the_three_corpora_and_tests_on_newstest2014(tmp_path, monkeypatch):
    corpora = [
        "training/europarl-v7.de-en",
        "commoncrawl.de-en",
        "training-parallel-nc-v11/news-commentary-v11.de-en",
    ]
    texts = {
        f"{stem}.{language}": f"{language}  {stem}"
        for stem in [*corpora, "dev/newstest2013"]
        for language in ("de", "en")
    }
    for year in (2014, 2015, 2016):
        for side, language in (("src", "de"), ("ref", "en")):
            name = f"dev/newstest{year}-deen-{side}.{language}.sgm"
            texts[name] = f'<seg id="1">{language} {year}</seg>'
    for name, text in texts.items():
        (tmp_path / "wmt" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "wmt" / name).write_text(text + "\n")

    def unpack(self, urls):
        return tfds.core.utils.map_nested(lambda url: tmp_path / "wmt", urls)

    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", unpack)
    monkeypatch.setattr(catalog, "_answers", lambda url: True)
    expected = {"train": sorted(corpora), "validation": ["dev/newstest2013"], "test": ["2014"]}
    for split, stems in expected.items():
        found = sorted(parallel_text.from_catalog(split, "en", "de"))
        assert found == [(f"en {stem}", f"de {stem}") for stem in stems]


def test_imagenet_keeps_labels_with_their_images_and_resumes_in_order(tmp_path):
    synsets, manual = ["n01440764", "n01443537"], tmp_path / "downloads" / "manual"
    classes = {
        f"{name}.tar": tar({f"{name}_{i}.JPEG": grey_jpeg(100 * label) for i in range(6)})
        for label, name in enumerate(synsets)
    }
    manual.mkdir(parents=True)
    (manual / "ILSVRC2012_img_train.tar").write_bytes(tar(classes))
    (manual / "ILSVRC2012_img_val.tar").write_bytes(tar({"val_1.JPEG": grey_jpeg(0)}))

    found = records.find(None, tune=False)
    assert (found.classes()[:2], found.count("train"), found.count("test")) == (synsets, 12, 1)
    assert [record["name"] for record in found.read("test")] == [b"val_1.JPEG"]
    names = [[r["name"].numpy() for r in found.read("train", 3, skip)] for skip in (0, 5)]
    assert (len(set(names[0])), names[1]) == (12, names[0][5:])
    for record in found.read("train"):
        assert np.all(images.decode(record["content"]) == 100 * int(record["label"]))
