import pytest

from trainers.config import loading

TEXT = "extends: lenet\n# café\nbatch_size: 1024\noptimizers:\n  rmsprop: {learning_rate: 2e-3}\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("1024", '"1024"').encode("utf-16"),
        f"---\n{TEXT.replace('1024', '1_024').strip()}".encode(),
    ],
    ids=range(4),
)
def test_a_file_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "my config.YML").write_bytes(content)
    config = loading.load(str(tmp_path / "my config.YML"))
    assert (config["batch_size"], config["epochs"]) == (1024, 30)
    assert config["optimizers"]["rmsprop"] == {"learning_rate": 0.002}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT.encode("cp1252"), "Save it as UTF-8"),
        (TEXT.replace("  ", "\t").encode(), "line 5"),
        (TEXT.encode() + b"batch_size: 2\n", "duplicate key"),
        (TEXT.replace("1024", "1,024").encode(), "batch_size must be a whole number"),
        (b"", "key: value"),
        (b"extends: a.yaml", "extends itself"),
        ("seed:\xa01\nepochs: 2".encode(), "no-break spaces"),
        (b"epochs: 3", "must set workload"),
        (b"format_version: 99", "Upgrade"),
    ],
    ids=range(9),
)
def test_a_bad_file_gets_its_cause(content, words, tmp_path):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(ValueError, match=words):
        loading.load(str(tmp_path / "a.yaml"))


def test_flags_beat_assignments_which_beat_the_file():
    config = loading.load("lenet", ["epochs=2", "seed=4", "date.upper_limit=3"], {"epochs": 5})
    assert (config["epochs"], config["seed"], config["date"]["upper_limit"]) == (5, 4, 3.0)


def test_the_baseline_brings_its_own_batch_and_optimizer():
    config = loading.load("ptb_small", flags={"method": "baseline"})
    assert (config["batch_size"], config["optimizer"]) == (20, "sgd")
