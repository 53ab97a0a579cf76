import io

import numpy as np
import pytest
import samples
import tensorflow as tf
from PIL import Image

from model_zoo.resnet50 import images, records


def encoded(mode, kind, colour=(90, 90, 90)):
    stream = io.BytesIO()
    Image.new("RGB", (40, 30), colour).convert(mode).save(stream, kind)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("L", "PNG")],
)
def test_each_kind_of_image_comes_out_as_rgb(mode, kind):
    colour = (90, 90, 90) if mode == "L" else (200, 90, 10)
    content = tf.constant(encoded(mode, kind, colour))
    seed = tf.constant([1, 2], tf.int64)
    for crop in (
        images.random_crop(content, 8, 0.1, seed),
        images.central_crop(images.decode(content), 8),
    ):
        np.testing.assert_allclose(crop, np.broadcast_to(colour, (8, 8, 3)), atol=3)


def test_stray_files_are_passed_over(tmp_path):
    folder = samples.image_folders(tmp_path)
    for name in (".DS_Store", "red/.DS_Store", "red/._0.JPEG", "red/Thumbs.db", "notes.txt"):
        (folder / "train" / name).write_bytes(b"\0")
    found = records.find(str(folder), tune=False)
    assert (found.classes(), found.count("train")) == (["blue", "red"], 24)
    tuning = records.find(str(folder), tune=True)
    assert (tuning.count("train"), tuning.count("validation")) == (22, 2)


@pytest.mark.parametrize("content", [b"", encoded("RGB", "JPEG")[:200]], ids=["empty", "cut"])
def test_a_corrupt_image_is_named(content, cli, tmp_path):
    flags = samples.tiny_flags("resnet50_small", tmp_path / "données")
    path = tmp_path / "données" / "train" / "red" / "3.JPEG"
    path.write_bytes(content)
    message = cli("train", *flags, code=2).splitlines()[-1]
    assert message == f"date-tf: error: {path} is corrupt, or is not an image."


def decoded_greys(count, corrupt=()):
    """Record N is named `image N`, and has N as its label and as its shade."""
    contents = [b"" if n in corrupt else encoded("L", "PNG", (n, n, n)) for n in range(count)]
    fields = {
        "name": [f"image {n}" for n in range(count)],
        "content": contents,
        "label": tf.range(count),
    }
    numbered = tf.data.Dataset.from_tensor_slices(fields).enumerate()
    return images.decoded(numbered, lambda _, content: images.decode(content))


@pytest.mark.parametrize("count", [1, 32, 201])
def test_decoded_images_keep_their_order_and_labels(count):
    found = [(int(image[0, 0, 0]), int(label)) for image, label in decoded_greys(count)]
    assert found == [(n, n) for n in range(count)]


@pytest.mark.parametrize("corrupt", [[0], [15], [16, 17], [20, 40], [40], range(41)], ids=str)
def test_the_first_corrupt_image_is_named_wherever_it_lies(corrupt):
    with pytest.raises(tf.errors.OpError, match=f"image {corrupt[0]} is corrupt"):
        list(decoded_greys(41, corrupt))


def test_shards_are_read_whole_and_resume_in_order(tmp_path):
    for shard in range(2):
        with tf.io.TFRecordWriter(str(tmp_path / f"train-0000{shard}-of-00002")) as writer:
            for label in range(1 + 5 * shard, 6 + 5 * shard):
                example = tf.train.Example()
                example.features.feature["image/encoded"].bytes_list.value.append(
                    encoded("L", "JPEG")
                )
                example.features.feature["image/class/label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())
    shards = records.find(str(tmp_path), tune=False)

    def labels(skip):
        return [int(record["label"]) for record in shards.read("train", 3, skip)]

    assert shards.count("train") == 10
    assert sorted(labels(0)) == list(range(10)) != labels(0)
    assert labels(4) == labels(0)[4:]
    (tmp_path / "train-00001-of-00002").unlink()
    with pytest.raises(ValueError, match="1 of the 2 train shards"):
        records.find(str(tmp_path), tune=False)
