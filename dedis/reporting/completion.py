"""The report of a completed study: who lacked what, the evidence for each model, and every synthetic image."""

import os
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ..cohort.derivatives import file_name
from ..runtime import outputs, sheets
from ..version import __version__
from . import pictures
from .evidence import Comparison, by_person, interval_table
from .pages import write_page
from .report import example, image_html, left_out_html, table_html
from .results import Results, Table

Records = Mapping[str, Mapping[str, Any]]

_EMBEDDED = 30  # Films within the page. The later ones are read from their files, or a large study's would not open.
_SLIDE = (
    "this.previousElementSibling.firstChild.style.transform = `translateY(${-100 * this.value / (+this.max + 1)}%)`"
)
_METHODS = """Missing scans ({missing}) were synthesized with dedis {version}, by its method "context": small
feed-forward networks, shared by all voxels, that map the multi-scale surroundings of a voxel in the acquired
contrasts to its intensity in the missing one. The software builds on DeepLearnToolbox [1] and on the encoder-decoder
synthesis of Sevetlidis et al. [2]. Each visit's scans were rigidly registered to one another by mutual information,
with SimpleITK [3], and divided by their mean over the foreground. For each combination of acquired and missing
contrasts, a model was trained on visits of this study that had them all. It was first validated on people who were
held out of its training, with fewer training samples, and was used only if its mean squared error was at
least 5 % below that of the best of three baselines (the source copied, the mean target, and an intensity lookup), and
lower in at least half of those people. {evidence} Synthetic images are marked as such in their headers."""
_REFERENCES = (
    "R. B. Palm. Prediction as a candidate for learning deep hierarchical models of data. Master's thesis, 2012.",
    "V. Sevetlidis, M. V. Giuffrida and S. A. Tsaftaris. Whole Image Synthesis Using a Deep Encoder-Decoder Network. "
    "SASHIMI 2016. doi:10.1007/978-3-319-46630-9_13",
    "B. C. Lowekamp, D. T. Chen, L. Ibáñez and D. Blezek. The Design of SimpleITK. Frontiers in Neuroinformatics 7:45, "
    "2013. doi:10.3389/fninf.2013.00045",
)


def _gaps(records: Records, wanted: list[str]) -> Iterator[str]:
    def state(record: Mapping[str, Any], contrast: str) -> str:
        if made := record["synthetic"].get(contrast):
            return f"synthetic, from {' and '.join(made['sources'])}"
        return "MISSING" if contrast in record["unfilled"] else "acquired"

    rows = [[name, *(state(r, c) for c in wanted)] for name, r in records.items() if r["synthetic"] or r["unfilled"]]
    yield table_html(
        Table(
            "who lacked what",
            f"{len(records) - len(rows)} of {len(records)} visits lacked nothing",
            [["visit", *wanted], *rows],
        )
    )
    for name, record in records.items():
        for contrast, why in record["notes"]["dropped"].items():
            yield f"<p><strong>{escape(name)}</strong> does without its {escape(contrast)}: {escape(why)}</p>"
        for contrast, why in record["unfilled"].items():
            yield f'<p class="failed">No {escape(contrast)} for <strong>{escape(name)}</strong>: {escape(why)}</p>'


def _errors(results: Results) -> Figure:
    """Each held-out person's error, by each method."""
    figure, errors = Figure((6, 3), layout="constrained"), [by_person(results, method) for method in results.methods]
    ax = figure.subplots()
    ax.plot(
        results.methods,
        [[found.get(person, np.nan) for person in errors[0]] for found in errors],
        "o-",
        color="tab:blue",
        alpha=0.45,
        linewidth=0.8,
    )
    ax.set(ylabel="MSE, in squared brain means", ylim=(0, None))
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def _model(folder: Path, results: Results, refusal: str) -> Iterator[str]:
    method, first = results.methods[0], results.folds[0]
    yield f"<h2>The model of {escape(results.task)}</h2>"
    yield f'<p class="failed">Not used: {escape(refusal)}.</p>' if refusal else ""
    yield f"<p>{'Measured' if refusal else 'Expect'} {escape(str(Comparison.of(results, method)))}.</p>"
    yield table_html(interval_table(results), 3)
    for table in results.tables():
        if table.title.startswith("brain protocol "):
            yield table_html(table, 3)
    name, figure = example([first], "test")
    for ending, title, drawn in (
        ("errors", "Each held-out person's error", _errors(results)),
        ("example", f"{name}, who was held out", figure),
    ):
        outputs.write(
            folder / "figures" / file_name(f"{results.task} {ending}.png".replace(" ", "_")), pictures.png(drawn, 300)
        )
        yield f"<h3>{escape(title)}</h3>{image_html(pictures.png(drawn), title)}"


def _viewer(name: str, contrast: str, facts: Mapping[str, Any], folder: Path, embed: bool) -> str:
    film, frames, source = folder / facts["film"], facts["frames"], quote(os.fsencode(facts["film"]))
    with Image.open(film) as picture:
        width, height = picture.size
    if embed:
        source = f"data:image/jpeg;base64,{b64encode(film.read_bytes()).decode()}"
    heading, titles, start = f"{name}: {contrast}", [*facts["sources"], f"synthetic {contrast}"], frames * 11 // 20
    if facts["uncertainty"]:
        heading += f", ± {facts['width']:.2f} brain means on average"
        titles.append(f"90 % half-width, 0 (black) to {pictures.ERROR_RANGE:g}")
    shift = f"transform: translateY({-100 * start / frames}%)"
    return (
        f'<figure class="viewer"><h3>{escape(heading)}</h3><p class="failed">{escape(facts["warning"])}</p>'
        f"<header>{''.join(f'<span>{escape(title)}</span>' for title in titles)}</header>"
        f'<div style="aspect-ratio: {width} / {height // frames}">'
        f'<img loading="lazy" alt="axial slices" src="{source}" style="{shift}"></div>'
        f'<input type="range" aria-label="slice" autocomplete="off" max="{frames - 1}" value="{start}" '
        f'oninput="{_SLIDE}"></figure>'
    )


def _viewers(folder: Path, records: Records) -> Iterator[str]:
    if made := [(name, contrast, facts) for name, r in records.items() for contrast, facts in r["synthetic"].items()]:
        yield (
            "<h2>The synthetic images, worst first</h2><p>With no true scan to compare, worst means scans unlike the "
            "training's, and then the widest 90 % intervals. That is a guide and no score: look at each. The "
            "subject's left is on the left.</p>"
        )
    for rank, (name, contrast, facts) in enumerate(sorted(made, key=lambda m: (not m[2]["warning"], -m[2]["width"]))):
        yield _viewer(name, contrast, facts, folder, rank < _EMBEDDED)


def _methods(
    records: Records, proofs: Mapping[str, Results], refusals: Mapping[str, str], used: Mapping[str, Any]
) -> Iterator[str]:
    counts = Counter(contrast for record in records.values() for contrast in record["synthetic"])
    evidence = " ".join(
        f"For {name}, held-out people (mean and 95 % confidence interval) had {Comparison.of(r, r.methods[0])}."
        for name, r in proofs.items()
        if not refusals[name]
    )
    if missing := ", ".join(f"{count} {contrast}" for contrast, count in counts.items()):
        paragraph = _METHODS.format(missing=missing, version=__version__, evidence=evidence)
        yield f"<h2>Methods, for a paper</h2><p>{escape(paragraph)}</p>"
        yield "<ol>" + "".join(f"<li>{escape(reference)}" for reference in _REFERENCES) + "</ol>"
    settings = escape("; ".join(f"{name} {value}" for name, value in used.items()))
    yield f"<h2>Settings</h2><p>dedis {__version__}; {settings}. The figures are also in the folder figures.</p>"


def write_completion(
    folder: Path,
    records: Records,
    left_out: dict[str, str],
    proofs: Mapping[str, Results],
    refusals: Mapping[str, str],
    wanted: list[str],
    used: Mapping[str, Any],
) -> None:
    """Write ``report.html``, ``scores.csv`` and the models' figures."""
    (folder / "figures").mkdir(exist_ok=True)
    tables = {name: list(results.per_subject()) for name, results in proofs.items()}
    rows = [[name, *row] for name, table in tables.items() for row in table[1:]]
    header = ["model", *next(Results("", 0, []).per_subject())]
    outputs.write_sheet(folder / "scores.csv", sheets.as_csv([header, *rows]).encode("utf-8-sig", "replace"))
    body = [*_gaps(records, wanted), *left_out_html(left_out)]
    body += [part for name, results in proofs.items() for part in _model(folder, results, refusals[name])]
    body += [*_methods(records, proofs, refusals, used), *_viewers(folder, records)]
    made = sum(len(record["synthetic"]) for record in records.values())
    write_page(folder / "report.html", f"A completed study: {made} synthetic scans in {len(records)} visits", body)
