import csv
import re

import samples

from trainers.report import costs
from trainers.runs.folder import RunFolder


def test_a_sweep_records_divergence_and_resumes(cli, tmp_path):
    job = [
        "sweep",
        "--epochs=1",
        "--optimizers=adam,sgd",
        "--set=optimizers.sgd.learning_rate=1e20",
    ]
    assert "Did you mean goyal" in cli(*job, "--methods=date,goyle", "--model_dir=sweep", code=2)
    assert not (tmp_path / "sweep").exists()

    output = cli(*job, "--batch_sizes=256", "--model_dir=sweep")
    assert "[2/2]" in output and "test accuracy" in output and "Diverged" in output
    diverged = tmp_path / "sweep" / "date-sgd-256-seed0"
    assert samples.result(diverged)["test"] is None

    stamp = (diverged / "result.json").stat().st_mtime_ns
    assert "Diverged" in cli(*job, "--optimizers=sgd", "--batch_sizes=256", "--model_dir=sweep")
    assert (diverged / "result.json").stat().st_mtime_ns == stamp


def test_the_report_draws_what_it_has_and_keeps_names_as_text(cli, tmp_path):
    names = ['=SUM(1)<img src="x">', "b", "c"]
    runs = [["--set=diagnostics=true"], ["--method=roller_coaster"], ["--batch_size=128"]]
    for name, flags in zip(names, runs, strict=True):
        cli("train", "--epochs=2", f"--model_dir={name}", *flags)
    cli("report", *(f"--model_dir={name}" for name in names), "--output=out")

    drawn = {path.stem.removeprefix("report-1-") for path in (tmp_path / "out").glob("*.png")}
    assert drawn == {
        "batch-size",
        "schedule",
        "ablation",
        "trust-ratio",
        "curvature",
        "scaling",
        "over-time",
    }
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;img src=&quot;x&quot;&gt;" in page
    assert set(re.findall(r'src="(\w+)', page)) == {"data"}
    with open(tmp_path / "out" / "report.csv", encoding="utf-8-sig") as file:
        rows = {row["run"]: row for row in csv.DictReader(file)}
    assert float(rows[f"'{names[0]}"]["test"]) == samples.result(tmp_path / names[0])["test"]


def test_an_infinite_noise_scale_is_stored_as_valid_json(tmp_path):
    RunFolder(str(tmp_path)).record_epoch({"epoch": 1, "noise_scale": float("inf")})
    assert (tmp_path / "metrics.jsonl").read_text() == '{"epoch": 1, "noise_scale": null}\n'


def test_a_ring_of_two_sends_the_gradient_once():
    assert costs.ring_bytes(1000, 2) == 4000
    assert costs.projected_efficiency(1e-5 + 4e-7, 1000, 2) == 0.5


def test_plan_draws_its_schedule(cli, tmp_path):
    cli("plan", "--config=lenet", "--plot=rates.png")
    assert (tmp_path / "rates.png").read_bytes().startswith(b"\x89PNG")


def test_an_automatic_batch_is_advised_once(cli, tmp_path):
    # Which batch is fastest depends on the machine's timings, so any allowed one will do.
    advice = cli("advise", "--epochs=10")
    assert "hold the metric: 64." in advice
    command = r"date-tf train --config=digits --epochs=10 --batch_size=\1\n"
    assert re.search(rf"soonest here: (16|32|64)\.\n{command}", advice)

    job = ["train", "--epochs=10", "--batch_size=auto", "--model_dir=run"]
    first = cli(*job)
    assert first.endswith(again := cli(*job)) and "soonest" not in again
    assert f"soonest here: {samples.result(tmp_path / 'run')['batch_size']}." in first
