"""Cross-validation by person, which goes on from its finished folds, and the scoring of a stored model."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import dltoolbox

from ..cohort import Cohort, complete, files_of, find_subjects
from ..cohort.names import LABELS
from ..errors import InputError
from ..methods import METHODS, Method, Settings, configure
from ..methods.baselines import BASELINES, SourceCopied
from ..model import Model, load
from ..model.study import Study, open_study
from ..model.task import Task
from ..reporting.report import write_report
from ..reporting.results import Fold, Results
from ..runtime.checkpoint import Checkpoint, checked_seed, fingerprint, read_stamped
from ..runtime.outputs import CHOICES, PathLike, claim
from ..runtime.parallel import run_all
from ..version import __version__
from .folds import Trial, score_on, split

log = logging.getLogger("dedis")


class _Job(NamedTuple):
    trial: Trial
    path: Path
    stamp: str


def _run(study: Study, force: bool, job: _Job) -> Fold:
    _, fold = job.trial.run(study, checkpoint := Checkpoint(job.path.with_suffix(".checkpoint"), job.stamp, force))
    dltoolbox.save({"fingerprint": job.stamp, "fold": vars(fold)}, job.path)
    checkpoint.remove()
    return fold


def _run_folds(jobs: list[_Job], study: Study, force: bool, executor: Executor | None) -> list[Fold]:
    """Each job's fold, from an earlier run where there is one."""
    if force:
        for job in jobs:
            job.path.unlink(missing_ok=True)
    done = {job.path: Fold(**saved["fold"]) for job in jobs if (saved := read_stamped(job.path, job.stamp, force))}
    pending = [job for job in jobs if job.path not in done]
    if pending:
        subjects = pending[0].trial.train + pending[0].trial.test
        log.info("%d subjects, taken to be %d people", len(subjects), len({s.person for s in subjects}))
    for (trial, path, _), outcome in run_all(partial(_run, study, force), pending, executor, "cross-validating"):
        try:
            done[path] = outcome()
        except dltoolbox.DivergenceError as error:  # Other folds may be there already, at the old rate.
            cure = str(error).replace("--option ", f"--option {trial.kind.name}.")
            raise dltoolbox.DivergenceError(
                cure + " --force" * any(j.trial.number != trial.number for j in jobs)
            ) from error
        log.info("finished %s on fold %d", trial.kind.name, trial.number)
    return [done[job.path] for job in jobs]


@contextmanager
def _reporting(output: PathLike | None, inputs: list[Path], force: bool, task: Task) -> Iterator[tuple[Path, Study]]:
    with ExitStack() as stack:
        folder = Path(output or stack.enter_context(TemporaryDirectory())).absolute()
        right = stack.enter_context(claim(folder, inputs, force, folder=True))
        right.allow(folder / "scores.csv", folder / "report.html", renew=not (folder / CHOICES).exists())
        right.allow(folder / CHOICES)
        (folder / CHOICES).unlink(missing_ok=True)  # By force, the report is this command's from now on.
        yield (
            folder,
            stack.enter_context(open_study(folder / "folds/.prepared", task.contrasts, task.masks, labels=True)),
        )


def _configure_all(
    methods: Sequence[str | type[Method]], sources: int, preset: str, options: Mapping[str, Any]
) -> list[tuple[type[Method], Settings]]:
    """Each method with the preset and the options that it has. ``dedis.epochs`` is for one method alone."""
    defaults = dict(configure(method, sources, "default", {}) for method in methods)
    unused, configured = set(options), []
    if preset != "default" and not any(preset in kind.presets for kind in defaults):
        raise InputError(f"none of the methods has a preset {preset!r}: only dedis has one, 'paper'")
    names = {kind: {k: n for n in asdict(s) for k in (n, f"{kind.name}.{n}")} for kind, s in defaults.items()}
    for kind, known in names.items():
        own = {name: options[key] for key, name in known.items() if key in options}
        configured.append(configure(kind, sources, preset if preset in kind.presets else "default", own))
        unused -= known.keys()
    for key in sorted(unused):
        cure = dltoolbox.suggestion(key, [name for known in names.values() for name in known])
        raise InputError(f"none of the methods has an option {key!r}: {cure}")
    return configured


def evaluate(
    cohort: Cohort,
    source: str | Sequence[str] = (),
    target: str = "",
    methods: Sequence[str | type[Method]] | None = None,
    *,
    model: Model | PathLike | None = None,
    folds: int = 7,
    only_folds: Sequence[int] | None = None,
    output: PathLike | None = None,
    seed: int = 0,
    preset: str = "default",
    options: Mapping[str, Any] | None = None,
    masks: bool = True,
    force: bool = False,
    executor: Executor | None = None,
) -> Results:
    """Cross-validate `methods` (by default all that take these sources) beside the trivial baselines.

    The folder `output` gets ``scores.csv``, ``report.html`` and the finished folds, which the same call
    does not run again, unless by `force`. `only_folds` counts from 1.

    Given a `model` in the place of `source` and `target`, it scores that on the whole cohort.
    """
    if model is not None:
        if source or target or methods or only_folds or options:
            raise InputError("a stored model has its own contrasts, method and options: give either it or those")
        return _evaluate_model(
            cohort, model if isinstance(model, Model) else load(model), output, masks, force, executor
        )
    if not source or not target:
        raise InputError("there is nothing to evaluate: give --source and --target, or --model")
    task, seed = Task.of(source, target, masks), checked_seed(seed)
    if methods is None:
        methods = [name for name, kind in METHODS.items() if kind.many_sources or len(task.sources) == 1]
    methods = [methods] if isinstance(methods, str) else methods
    configured = _configure_all([*methods, *BASELINES], len(task.sources), preset, options or {})
    everyone = find_subjects(cohort, task.contrasts)
    subjects = [s.absolute() for s in complete(everyone, task.contrasts)]
    numbers = sorted(set(only_folds or range(1, folds + 1)))
    split(subjects, folds)
    if not 1 <= numbers[0] <= numbers[-1] <= folds:
        raise InputError(f"there are no folds {numbers}: give numbers from 1 to {folds}")

    with _reporting(output, files_of(cohort, everyone), force, task) as (folder, study):
        subjects = study.with_people(study.read(subjects, executor), executor)
        groups, jobs = split(subjects, folds), []
        inputs = [file for s in subjects for file in (*task.files(s), s.optional(LABELS)) if file]
        for number in numbers:
            test = groups[number - 1]
            train = [subject for group in groups[number:] + groups[: number - 1] for subject in group]
            for kind, settings in configured:
                stamp = fingerprint(inputs, task, [s.name for s in test], settings, seed, __version__)
                path = folder / "folds" / f"{kind.name.replace(' ', '-')}-{number}.h5"
                jobs.append(_Job(Trial(task, kind, settings, seed, number, train, test), path, stamp))
        results = Results(str(task), folds, _run_folds(jobs, study, force, executor), study.left_out)
        if output:
            write_report(results, folder)
    return results


def _evaluate_model(
    cohort: Cohort, model: Model, output: PathLike | None, masks: bool, force: bool, executor: Executor | None
) -> Results:
    """The baselines learn from this cohort's other people, in up to seven folds."""
    task = Task(model.sources, model.target, masks)
    everyone = find_subjects(cohort, task.contrasts)
    with _reporting(output, files_of(cohort, everyone), force, task) as (folder, study):
        subjects = study.read([s.absolute() for s in complete(everyone, task.contrasts)], executor)
        for subject in subjects:
            try:
                model.profile.check_names([subject.file(source) for source in task.sources], task.sources)
                if model.admit(study.visit(subject), range(len(task.sources)), False)[1]:
                    log.warning("%s is unlike the training scans", subject.name)
            except InputError as error:
                study.left_out[subject.name] = str(error)
                log.warning("leaving out %s: %s", subject.name, error)
        if not (subjects := study.with_people([s for s in subjects if s.name not in study.left_out], executor)):
            raise InputError("the model takes none of this cohort's visits, for the reasons above")
        scored = Fold(model.method.name, 1, 0, 0, {}, [], [], {})
        score_on(scored, model, study, subjects, "test", timed=True)
        people = len({subject.person for subject in subjects})
        groups = split(subjects, min(people, 7)) if people > 1 else [subjects]
        trials = [
            Trial(task, kind, Settings(), 0, number, [s for s in subjects if s not in test] or test, test)
            for kind in (BASELINES if people > 1 else [SourceCopied])
            for number, test in enumerate(groups, 1)
        ]
        trivial = [trial.run(study, Checkpoint())[1] for trial in trials]
        results = Results(f"{task} by a stored model", 0, [scored, *trivial], study.left_out)
        if output:
            write_report(results, folder)
    return results
