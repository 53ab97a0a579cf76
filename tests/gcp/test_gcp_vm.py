"""The installer and the agent, run by a real shell in a folder that stands for the VM."""

import os
import shutil
import signal
import time

import pytest

from gcp import commands, supervisor

pytestmark = pytest.mark.skipif(not shutil.which("flock"), reason="the VM's scripts need Linux")

TRAIN = ["--", "--model_dir=gs://bucket/run"]


@pytest.fixture
def home(cloud, tmp_path, monkeypatch):
    cloud.add("tpu")
    cloud.use_folder(tmp_path)
    for module in (commands, supervisor):
        monkeypatch.setattr(module, "sleep", lambda _: time.sleep(0.01))
    yield tmp_path
    (tmp_path / "release").touch()


@pytest.fixture
def detached_job(home, invoke, monkeypatch):
    """A job that goes on after Ctrl-C has ended its `run`."""

    def interrupt(_):
        if (home / "launches").exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(supervisor, "sleep", interrupt)
        assert invoke("run", *TRAIN) == 130


def launches(home):
    return len((home / "launches").read_text().splitlines())


def environment(home):
    return dict(line.split("=", 1) for line in (home / "environment").read_text().splitlines())


def test_setup_ships_tracked_files_once_and_drops_plain_tensorflow(home, invoke):
    assert invoke("setup") == invoke("setup") == 0
    assert sorted(os.listdir(home / "date-tf/src")) == ["mine.yaml", "setup.py"]
    venv, install = (home / "uv-calls").read_text().splitlines()
    assert "--python 3.12" in venv
    assert "--override overrides.txt" in install and "tensorflow-tpu==2.19.1" in install
    assert (home / "date-tf/overrides.txt").read_text().startswith("tensorflow;")


def test_a_failed_setup_leaves_no_stamp(home, invoke, capsys):
    (home / "date-tf/uv/bin/uv").write_text("#!/bin/sh\necho no such version; exit 1\n")
    assert invoke("setup") == 1
    assert "no such version" in capsys.readouterr().err
    assert not (home / "date-tf/installed").exists()


def test_any_text_reaches_the_launcher_unchanged(home, invoke):
    texts = ["a  b", 'it\'s "so"', "$(touch x) `touch x`; touch x", "one\ntwo", "", "*", "é \\ ~"]
    (home / "release").touch()
    assert invoke("run", *TRAIN, *texts) == 0
    received = (home / "arguments").read_text().split("\0")[:-1]
    assert received == ["train", TRAIN[1], *texts, "--strategy=tpu", "--tpu=local"]
    assert not list(home.rglob("x"))
    assert environment(home)["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"] == "/wheel/libtpu.so"


def test_a_pod_is_driven_by_name_from_worker_0(cloud, home, invoke):
    cloud.add("tpu", "v4-32", "tpu-vm-tf-2.19.0-pod-pjrt")
    (home / "release").touch()
    assert invoke("run", *TRAIN) == 0
    assert (home / "arguments").read_text().endswith("--tpu=tpu\0")
    assert environment(home)["TPU_LOAD_LIBRARY"] == "0"
    assert "TF_PLUGGABLE_DEVICE_LIBRARY_PATH" not in environment(home)
    assert {call.worker for call in cloud.called("ssh") + cloud.called("scp")} == {"0"}


def test_lost_replies_repeat_neither_the_job_nor_its_log(cloud, home, invoke, capsys):
    cloud.dropped_replies = 2
    (home / "release").touch()
    assert invoke("run", *TRAIN) == 0
    assert cloud.dropped_replies == 0
    assert launches(home) == 1
    assert capsys.readouterr().out == "launched\nfinished\n"


def test_a_running_job_is_joined_and_never_disturbed(home, detached_job, invoke, monkeypatch):
    assert invoke("run", *TRAIN, "--seed=1") == 75
    assert invoke("setup", "--tensorflow_version=2.20") == 75
    monkeypatch.setattr(supervisor, "sleep", lambda _: (home / "release").touch())
    assert invoke("run", "--tensorflow_version=2.20", *TRAIN) == 0
    assert launches(home) == 1


def test_stop_lets_the_job_save_and_ends_its_run(home, detached_job, invoke, monkeypatch, capsys):
    monkeypatch.setattr(supervisor, "sleep", lambda _: invoke("stop"))
    assert invoke("run", *TRAIN) == 143
    assert "saved" in capsys.readouterr().out
    assert launches(home) == 1


def test_a_job_that_died_with_its_vm_is_relaunched(home, detached_job, invoke, monkeypatch):
    def restart(_):
        if not (home / "release").exists():
            pid = int((home / "date-tf/current/pid").read_text())
            os.killpg(os.getpgid(pid), signal.SIGKILL)
            (home / "release").touch()

    monkeypatch.setattr(supervisor, "sleep", restart)
    assert invoke("run", *TRAIN) == 0
    assert launches(home) == 2
