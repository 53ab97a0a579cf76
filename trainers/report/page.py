"""Writes the report's files."""

import base64
import html
from collections.abc import Iterator, Sequence
from typing import Any

from date_tf.storage import files
from trainers.report import costs, quality, schedules
from trainers.report import runs as run_tables
from trainers.report.drawing import Picture
from trainers.report.runs import Run

_FIGURES = (
    quality.against_batch_size,
    quality.over_time,
    schedules.four_steps,
    quality.ablation,
    quality.trust_ratio,
    quality.curvature,
    costs.communication,
    costs.scaling,
)
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>date-tf report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 76rem; margin: 2rem auto;
  padding: 0 1rem; background: white }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(32rem, 100%), 1fr));
  gap: 1rem 2rem }
figure { margin: 0 } img { width: 100% } figcaption { color: #555 }
div { overflow-x: auto } table { border-collapse: collapse; font-size: 13px }
th, td { padding: .2rem .4rem; border-bottom: 1px solid #ddd; text-align: left; white-space: pre }
</style>
<h1>date-tf report</h1>"""


def write(runs: Sequence[Run], folder: str) -> str:
    """Returns the page's path."""
    files.make_folder(folder)
    parts, tasks = [_HEAD], list(dict.fromkeys(run.task for run in runs))
    for number, task in enumerate(tasks, start=1):
        group = [run for run in runs if run.task == task]
        heading = f"{group[0].workload}, {group[0].config['epochs']} epochs, {group[0].split} data"
        parts.append(f"<h2>{html.escape(heading)}</h2><section>")
        for picture in filter(None, (draw(group) for draw in _FIGURES)):
            files.write(files.join(folder, f"report-{number}-{picture.name}.png"), picture.png)
            parts.append(_figure(picture))
        parts.append("</section>")
    rows = run_tables.table(runs)
    parts += ["<h2>Runs</h2><div><table>", *_table_rows(rows), "</table></div></html>"]
    files.write(files.join(folder, "report.csv"), run_tables.to_csv(rows))
    files.write(page := files.join(folder, "report.html"), "\n".join(parts).encode())
    return page


def _figure(picture: Picture) -> str:
    title, source = html.escape(picture.title), base64.b64encode(picture.png).decode()
    return (
        f'<figure><h3>{title}</h3><img alt="{title}" src="data:image/png;base64,{source}">'
        f"<figcaption>{html.escape(picture.caption)}</figcaption></figure>"
    )


def _table_rows(rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    for index, row in enumerate(rows):
        tag = "td" if index else "th"
        texts = ["" if c is None else f"{c:.5g}" if isinstance(c, float) else str(c) for c in row]
        yield "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"
