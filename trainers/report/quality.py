"""Draws what the runs reached. Each function gives None if the runs that it needs are absent."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trainers.report.drawing import Picture, canvas, log_axis, png
from trainers.report.runs import Run
from trainers.report.schedules import STEPS_OF_DATE

_RATIOS = {"roller_coaster": "plain", "unbounded": "unbounded ratio", "date": "bounded ratio"}
_MOST_CURVES = 10  # After that the colours repeat.


def against_batch_size(runs: Sequence[Run]) -> Picture | None:
    if len({run.config["batch_size"] for run in runs}) < 2:
        return None
    axes = _score_canvas("batch size", runs[0])
    ablated = _ablated(runs)
    for index, (label, group) in enumerate(_grouped(runs, lambda run: run.label).items()):
        by_size = _grouped(group, lambda run: run.config["batch_size"])
        if all(run in ablated for run in group):
            continue
        method = group[0].config["method"]
        style = {"linewidth": 2.6, "zorder": 3} if method == "date" else {"linewidth": 1, "ms": 4}
        means = [_mean(each) for each in by_size.values()]
        (line,) = axes.plot(list(by_size), means, "osD^v"[index % 5] + "-", label=label, **style)
        lost = [size for size, mean in zip(by_size, means, strict=True) if np.isnan(mean)]
        axes.plot(
            lost,
            [0.97] * len(lost),
            "x",
            color=line.get_color(),
            transform=axes.get_xaxis_transform(),
        )
    if runs[0].result["metric"] in ("accuracy", "perplexity"):
        log_axis(axes.yaxis)
    log_axis(axes.xaxis, {run.config["batch_size"] for run in runs})
    caption = "Means over seeds. A cross at the top marks a batch at which a run diverged."
    return Picture("batch-size", "The metric as the batch grows", caption, png(axes))


def over_time(runs: Sequence[Run]) -> Picture | None:
    key = f"{runs[0].split}_{runs[0].result['metric']}"
    scored = [run for run in runs if _curve(run, key)[0]]
    recipes = _grouped(scored, lambda run: (run.label, run.config["batch_size"]))
    if not 0 < len(recipes) <= _MOST_CURVES:
        return None
    axes = _score_canvas("seconds of training", runs[0])
    for (label, batch_size), (run, *_) in recipes.items():
        seconds, scores = _curve(run, key, along="train_seconds")
        shown = [_shown(run, score) for score in scores]
        axes.plot(seconds, shown, ".-", label=f"{label}, {batch_size:,}")
    caption = "After each epoch, for one seed of each method, optimizer and batch size."
    return Picture("over-time", "The metric over training", caption, png(axes))


def ablation(runs: Sequence[Run]) -> Picture | None:
    batch_size, by_method = _richest(runs, STEPS_OF_DATE)
    if len(by_method) < 2:
        return None
    axes, means = canvas(_score_name(runs[0])), [_mean(group) for group in by_method.values()]
    bars = axes.barh([STEPS_OF_DATE[method] for method in by_method], np.nan_to_num(means))
    axes.bar_label(bars, ["diverged" if np.isnan(m) else f"{m:.3g}" for m in means], padding=3)
    axes.invert_yaxis()
    caption = f"Each step of DATE added in turn, at batch {batch_size:,}. Means over seeds."
    return Picture("ablation", "What each step brings", caption, png(axes))


def trust_ratio(runs: Sequence[Run]) -> Picture | None:
    batch_size, by_method = _richest(runs, _RATIOS)
    if len(by_method) < 2:
        return None
    axes = canvas("epoch", "training loss")
    for method, (run, *_) in by_method.items():
        ending = "diverged" if run.score is None else f"{_shown(run, run.score):.3g}"
        axes.plot(*_curve(run, "loss"), label=f"{_RATIOS[method]}: {ending}")
    log_axis(axes.yaxis)
    # A loss that blows up runs off the top, or it would flatten the others.
    losses = [found for run, *_ in by_method.values() if (found := _curve(run, "loss")[1])]
    if (lowest := min(map(min, losses), default=0)) > 0:
        axes.set_ylim(0.8 * lowest, 5 * min(curve[0] for curve in losses))
    caption = f"At batch {batch_size:,}. The legend gives the final {_score_name(runs[0])}."
    return Picture("trust-ratio", "Why the trust ratio is bounded", caption, png(axes))


def curvature(runs: Sequence[Run]) -> Picture | None:
    measured = [run for run in runs if _curve(run, "curvature")[0]]
    if not measured:
        return None
    preferred = [run for run in measured if run.config["method"] == "date"] or measured
    axes = canvas("epoch", "curvature along the gradient, L")
    for batch_size, (run, *_) in _grouped(preferred, lambda run: run.config["batch_size"]).items():
        epochs, values = _curve(run, "curvature")
        (line,) = axes.plot(epochs, values, label=f"batch {batch_size:,}")
        axes.plot(epochs[np.argmax(values)], max(values), "o", color=line.get_color())
    caption = (
        "By finite difference at the end of each epoch, on a fixed sample of training data. A dot "
        "marks each peak."
    )
    return Picture("curvature", "Curvature over training", caption, png(axes))


def _grouped(runs: Sequence[Run], key: Callable[[Run], Any]) -> dict[Any, list[Run]]:
    groups = collections.defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(sorted(groups.items()))


def _richest(runs: Sequence[Run], methods: dict[str, str]) -> tuple[int, dict[str, list[Run]]]:
    """The batch size at which one optimizer has most of `methods`, and those runs in order."""
    candidates = []
    for (size, _), group in _grouped(
        runs, lambda r: (r.config["batch_size"], r.config["optimizer"])
    ).items():
        by_method = _grouped(group, lambda run: run.config["method"])
        candidates.append(
            (size, {method: by_method[method] for method in methods if method in by_method})
        )
    return max(candidates, key=lambda candidate: (len(candidate[1]), candidate[0]))


def _ablated(runs: Sequence[Run]) -> list[Run]:
    """The runs that set DATE off in the ablation's figures, and would only crowd the others."""
    _, by_method = _richest(runs, STEPS_OF_DATE | _RATIOS)
    if by_method.pop("date", None) is None:
        return []
    return [run for group in by_method.values() for run in group]


def _curve(run: Run, name: str, along: str = "epoch") -> tuple[list[float], list[float]]:
    rows = [row for row in run.epochs if row.get(name) is not None]
    return [row[along] for row in rows], [row[name] for row in rows]


def _shown(run: Run, score: float) -> float:
    """Accuracies crowd together near 1, so they are drawn as errors."""
    return 100 * (1 - score) if run.result["metric"] == "accuracy" else score


def _score_name(run: Run) -> str:
    return f"{run.split} {run.result['metric'].replace('accuracy', 'error (%)')}"


def _mean(runs: Sequence[Run]) -> float:
    return float(np.mean([np.nan if run.score is None else _shown(run, run.score) for run in runs]))


def _score_canvas(x_label: str, run: Run) -> Any:
    axes = canvas(x_label, _score_name(run))
    if run.result["target"] is not None:
        axes.axhline(_shown(run, run.result["target"]), color="grey", linestyle=":", label="target")
    return axes
