"""Synthesis of one scan, or of a cohort, which can be interrupted and run again without repeating work."""

import os
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from html import escape
from pathlib import Path
from urllib.parse import quote

from ..cohort import Cohort, Subject, files_of, find_subjects
from ..cohort.derivatives import file_name, is_bids, output_path, write_description
from ..errors import InputError, disk_is_full
from ..model import Model, load
from ..model.study import other_scans
from ..model.task import Task
from ..reporting import pictures
from ..reporting.pages import write_page
from ..runtime.checkpoint import fingerprint
from ..runtime.outputs import Claim, PathLike, claim, digest, write
from ..runtime.parallel import run_all
from ..scans import volume
from .delivery import Delivery, sidecar_of, stored_model

_PREVIEWS = "previews"


@dataclass
class Outcome:
    """What became of each subject, by name."""

    contact_sheet: Path
    written: dict[str, Path] = field(default_factory=dict)
    already_done: dict[str, Path] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """With the reason: a source is lacking, or under `missing_only` the target is not."""
    failed: dict[str, str] = field(default_factory=dict)
    foreign: dict[str, str] = field(default_factory=dict)
    """Of those that are written or done, the ones whose scans are unlike the training's, with advice."""


@dataclass
class _Run:
    """What a worker needs to know. It reads the model from `model_path`, once."""

    model_path: Path
    digest: str
    task: Task
    folder: Path
    bids: bool
    right: Claim
    any_contrast: bool

    def output(self, subject: Subject, desc: str = "synthetic") -> Path:
        return self.folder / output_path(subject, self.task.sources[0], self.task.target, self.bids, desc)

    def preview(self, output: Path) -> Path:
        return self.folder / _PREVIEWS / output.name.replace(".nii.gz", ".png")


def _synthesize(run: _Run, subject: Subject) -> tuple[bool, str]:
    """Whether the subject's files had to be written, and what their sidecar warns of."""
    model, output, mask = stored_model(run.model_path, run.digest), run.output(subject), run.task.mask(subject)
    sources, error_bars = [subject.file(c) for c in run.task.sources], model.method.has_error_bars
    stamp = fingerprint([*sources, *filter(None, [mask])], run.digest)
    delivery = Delivery(output, run.output(subject, "uncertainty") if error_bars else None, sidecar_of(output), stamp)
    if details := delivery.done(run.right):
        return False, details.get("Warning", "")
    made = model.run(sources, mask, run.any_contrast, error_bars, other_scans(subject, run.task.sources))
    middle, visit = [n // 2 for n in made.values.shape], made.visit
    cuts = [pictures.planes(a, middle, visit.frame.spacing, 1.5) for a in (visit.scans[0].data, made.values)]
    run.preview(output).parent.mkdir(exist_ok=True)
    write(run.preview(output), pictures.strip(cuts))
    origin = {"File": str(run.model_path), "SHA256": run.digest, "Method": model.method.name}
    return True, delivery.write(made, sources, visit.scans, origin).get("Warning", "")


def synthesize_scan(
    model: str,
    scans: Sequence[str],
    output: str,
    uncertainty: str | None,
    mask: str | None,
    any_contrast: bool,
    force: bool,
) -> None:
    paths, inputs = list(filter(None, [output, uncertainty])), list(filter(None, [model, *scans, mask]))
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError(f"{output} is named twice: give the uncertainty a file of its own")
    with ExitStack() as stack:
        for path in paths:
            volume.check_output_name(path)
            stack.enter_context(claim(path, inputs, force))
        made = load(model).synthesize(*scans, mask=mask, any_contrast=any_contrast, uncertainty=bool(uncertainty))
        for image, path in zip(made if uncertainty else [made], paths):
            volume.write(image, path)


def _contact_sheet(run: _Run, subjects: Sequence[Subject], outcome: Outcome) -> None:
    body = [f"<p>For each subject, three planes of the {escape(run.task.sources[0])} scan, then of the result.</p>"]
    body += [f'<p class="failed"><b>{escape(name)}</b>: {escape(why)}</p>' for name, why in outcome.failed.items()]
    for subject in subjects:
        if subject.name not in outcome.failed and (preview := run.preview(run.output(subject))).exists():
            picture = f'<img loading="lazy" width="600" alt="" src="{_PREVIEWS}/{quote(os.fsencode(preview.name))}">'
            warning = f' <span class="failed">{escape(outcome.foreign.get(subject.name, ""))}</span>'
            body.append(f"<figure><figcaption>{escape(subject.name)}{warning}</figcaption>{picture}</figure>")
    write_page(outcome.contact_sheet, f"Synthetic scans, {run.task}", body)


def synthesize_cohort(
    model: PathLike,
    cohort: Cohort,
    output: PathLike,
    *,
    missing_only: bool = False,
    masks: bool = True,
    any_contrast: bool = False,
    force: bool = False,
    executor: Executor | None = None,
) -> Outcome:
    """Synthesize each subject of `cohort` into the folder `output`, with the model in the file `model`.

    Unless by `force`, what is done is skipped, and a subject that fails does not stop the others. An `executor`'s
    workers must see the same files.
    """
    if isinstance(model, Model):
        raise InputError("workers read the model from its file: call model.save(path), and give that path")
    path, folder = Path(model).resolve(), Path(output).absolute()
    version = digest(path) if path.is_file() else ""
    task = Task((loaded := stored_model(path, version)).sources, loaded.target, masks)
    outcome = Outcome(folder / f"{file_name(task.target)}.html")
    subjects, wanted = find_subjects(cohort, task.contrasts), []
    for subject in subjects:
        if missing_only and task.target in subject.files:
            outcome.skipped[subject.name] = f"has {task.target}"
        elif lacking := subject.lacks(task.sources):
            outcome.skipped[subject.name] = f"has no {' or '.join(lacking)}"
        else:
            wanted.append(subject.absolute())
    if all(subject.lacks(task.sources) for subject in subjects):
        raise InputError(f"no subject has {' and '.join(task.sources)}, which the model takes: check with 'dedis list'")
    bids = is_bids(subjects)
    with claim(folder, [path, *files_of(cohort, subjects)], force, folder=True) as right:
        right.allow(outcome.contact_sheet, renew=True)
        run = _Run(path, version, task, folder, bids, right, any_contrast)
        if bids:
            write_description(folder, ["*.html", _PREVIEWS], [task.target])
        for subject, result in run_all(partial(_synthesize, run), wanted, executor, "synthesizing"):
            try:
                written, warning = result()
                (outcome.written if written else outcome.already_done)[subject.name] = run.output(subject)
                outcome.foreign |= {subject.name: warning} if warning else {}
            except Exception as error:
                if isinstance(error, BrokenExecutor) or disk_is_full(error):
                    raise
                outcome.failed[subject.name] = str(error) or repr(error)
        _contact_sheet(run, subjects, outcome)
    return outcome
