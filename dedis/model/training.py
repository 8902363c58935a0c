"""Training a model on a cohort."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..cohort import Cohort, Subject, complete, files_of, find_subjects
from ..methods import Method, Settings, configure
from ..runtime.checkpoint import Checkpoint, checked_seed, fingerprint
from ..runtime.outputs import PathLike, claim
from ..version import __version__
from .model import Model
from .study import Pairs, Study, open_study
from .task import Task


def fit(
    study: Study,
    task: Task,
    subjects: Sequence[Subject],
    kind: type[Method],
    settings: Settings,
    seed: int,
    checkpoint: Checkpoint,
) -> Model:
    method = kind.fit(Pairs(study, task, subjects), settings, seed, checkpoint)
    return Model(method, task.sources, task.target, study.profile(task, subjects))


def train(
    cohort: Cohort,
    source: str | Sequence[str],
    target: str,
    method: str = "context",
    *,
    seed: int = 0,
    preset: str = "default",
    options: Mapping[str, Any] | None = None,
    masks: bool = True,
    output: PathLike | None = None,
    overwrite: bool = True,
    force: bool = False,
) -> Model:
    """Learn to make `target` from `source`, on the subjects of `cohort` who have both.

    Bad visits are left out and logged, unless they are over a quarter.

    With `output` the model is saved there. Until then a checkpoint lies beside it, from which the same call
    goes on after an interruption. `force` replaces another training's checkpoint too.
    """
    task, seed = Task.of(source, target, masks), checked_seed(seed)
    kind, settings = configure(method, len(task.sources), preset, options or {})
    everyone = find_subjects(cohort, task.contrasts)
    subjects = complete(everyone, task.contrasts)
    with ExitStack() as stack:
        path = Path(output or Path(stack.enter_context(TemporaryDirectory()), "model.h5"))
        stack.enter_context(claim(path, files_of(cohort, everyone), overwrite or force))
        study = stack.enter_context(open_study(path.with_name(f".{path.name}.prepared"), task.contrasts, masks))
        subjects = study.read(subjects)
        stamp = fingerprint([file for s in subjects for file in task.files(s)], kind.name, settings, seed, __version__)
        checkpoint = Checkpoint(Path(f"{output}.checkpoint") if output else None, stamp, force)
        model = fit(study, task, subjects, kind, settings, seed, checkpoint)
        if output:
            model.save(output)
            checkpoint.remove()
    if kind.name == "mp":
        logging.getLogger("dedis").warning("an mp model contains its training scans: share it as carefully as them")
    return model
