"""A cross-validation as a per-subject CSV and one self-contained HTML page."""

from base64 import b64encode
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..runtime import outputs, sheets
from ..version import __version__
from . import pictures
from .evidence import TRIVIAL, Comparison, interval_table
from .pages import write_page
from .results import Fold, Results, Table


def table_html(table: Table, level: int = 2) -> str:
    header, *rows = (list(map(escape, row)) for row in table.rows)
    body = "".join("<tr><td>" + "<td>".join(row) for row in rows)
    title, note = (escape(text[0].upper() + text[1:]) for text in (table.title, table.note))
    return f"<h{level}>{title}</h{level}><p>{note}.</p><table><tr><th>{'<th>'.join(header)}{body}</table>"


def image_html(png: bytes, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{b64encode(png).decode()}">'


def _figure(figure: Any, description: str) -> str:
    return image_html(pictures.png(figure), description)


def example(folds: list[Fold], split: str) -> tuple[str, Any]:
    """The first subject of a `split` of these methods' fold, and a figure of their outputs."""
    name, first = next(row["subject"] for row in folds[0].rows if row["split"] == split), folds[0].pictures[split]
    outputs = {fold.method: fold.pictures[split]["output"] for fold in folds}
    return name, pictures.comparison(first["source"], first["truth"], outputs)


def _examples(folds: list[Fold]) -> Iterator[str]:
    for split in ("test", "training"):
        shown = [fold for fold in folds if split in fold.pictures]
        for start in range(0, len(shown), 3):
            name, figure = example(shown[start : start + 3], split)
            yield f"<h2>A {split} subject: {escape(name)}</h2>" * (not start) + _figure(
                figure, f"{name} in three planes"
            )


def left_out_html(left_out: dict[str, str]) -> list[str]:
    return [
        f'<p class="failed">Left out: <strong>{escape(name)}</strong>: {escape(why)}</p>'
        for name, why in left_out.items()
    ]


def _curves(folds: list[Fold]) -> Any:
    stages = list(folds[0].curves)
    figure = Figure((2.6 * len(stages), 2.4), layout="constrained")
    for ax, stage in zip(figure.subplots(1, len(stages), squeeze=False)[0], stages):
        for fold in folds:
            ax.plot(np.arange(len(fold.curves[stage])) + 1, fold.curves[stage], marker=".", linewidth=1)
        ax.set(title=stage, xlabel="epoch")
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    figure.axes[0].set_ylabel("training loss")
    return figure


def _filters(filters: list[np.ndarray]) -> Any:
    figure = Figure((1.5 * len(filters), 1.9), layout="constrained")
    for ax, weights in zip(figure.subplots(1, len(filters), squeeze=False)[0], filters):
        ax.imshow(weights, cmap="gray", origin="lower")
        ax.set_axis_off()
    return figure


def _verdicts(results: Results) -> Iterator[str]:
    for method in results.methods:
        if method not in TRIVIAL and results.rows(method):
            found = Comparison.of(results, method)
            loses = " A trivial baseline beats it." * bool(found.ours.mean() >= found.theirs.mean())
            yield f"<p><strong>{escape(method)}</strong>: {escape(str(found))}.{loses}</p>"


def write_report(results: Results, folder: Path) -> None:
    """Write ``scores.csv`` and ``report.html``."""
    outputs.write_sheet(folder / "scores.csv", sheets.as_csv(results.per_subject()).encode("utf-8-sig", "replace"))
    body = [*_verdicts(results), *left_out_html(results.left_out)]
    body += [*map(table_html, [interval_table(results), *results.tables()]), f"<p>Made by dedis {__version__}.</p>"]
    body += _examples([fold for fold in results.folds if fold.number == results.folds[0].number])
    for method in results.methods:
        folds = [fold for fold in results.folds if fold.method == method]
        if folds[0].curves:
            body += [f"<h2>Learning curves of {escape(method)}, by fold</h2>", _figure(_curves(folds), "curves")]
        if filters := folds[0].filters:
            body += [f"<h2>First-layer filters of {escape(method)}</h2>", _figure(_filters(filters), "filters")]
    write_page(folder / "report.html", results.title, body)
