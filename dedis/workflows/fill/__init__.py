"""From an incomplete study to a complete one, with its evidence."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from dltoolbox import suggestion

from ...cohort import Cohort, Subject, files_of, find_subjects
from ...cohort.derivatives import is_bids
from ...cohort.names import LABELS, MASK, canonical
from ...errors import InputError
from ...methods.context import ContextSettings
from ...model.study import open_study, without
from ...runtime.checkpoint import checked_seed
from ...runtime.outputs import CHOICES, NOTICE, PathLike, claim, write
from ...scans import volume
from .layout import LAYOUTS, Layout
from .plan import Plan, acquired, ordered, wanted_contrasts
from .proof import Models
from .run import Completion, Run
from .visits import Visits

log = logging.getLogger("dedis")


def _checked_layout(name: str | None, subjects: list[Subject]) -> str:
    if (name := name or ("bids" if is_bids(subjects) else "folders")) not in LAYOUTS:
        raise InputError(f"there is no layout {name!r}: {suggestion(name, LAYOUTS)}")
    if name == "bids" and not is_bids(subjects):
        raise InputError("layout bids needs visits that are named like sub-01 or sub-01_ses-a: choose another layout")
    return name


def _check_apart(study: Cohort, subjects: list[Subject], folder: Path) -> None:
    root = Path(study).resolve() if isinstance(study, str | os.PathLike) else None
    if root and folder.is_relative_to(root) and not folder.is_relative_to(root / "derivatives"):
        raise InputError(f"{folder} lies within the study, which is never changed: choose a folder beside it")
    for path in files_of([], subjects):
        if path.is_relative_to(folder):
            raise InputError(f"{folder} holds {path}, of the study, which is never changed: choose a folder beside it")


def _volumes_only(subjects: list[Subject], asked: Sequence[str]) -> list[Subject]:
    """Without 4-D series, as of diffusion, which many studies have beside their scans."""
    series = {s.name: [c for c in acquired(s) if c not in asked and volume.is_4d(s.files[c][0])] for s in subjects}
    if found := sorted({contrast for contrasts in series.values() for contrast in contrasts}):
        log.info("passing over the 4-D series of %s", " and ".join(found))
    return [without(subject, series[subject.name]) for subject in subjects]


def _earlier_choices(path: Path) -> dict[str, Any]:
    """What the last run into this folder chose, so that new visits change nothing for the old."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def fill(
    study: Cohort,
    output: PathLike,
    contrasts: Sequence[str] | None = None,
    *,
    layout: str | None = None,
    dry_run: bool = False,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    masks: bool = True,
    force: bool = False,
    executor: Executor | None = None,
    announce: Callable[[str], object] = log.info,
) -> Completion:
    """Give each visit of `study` all the `contrasts`, by default those that most have, in the folder `output`.

    Each model is learnt from the study itself, and is used only if it beats the trivial baselines on held-out
    people. The same call again does only what is new, unless by `force`. `announce` gets the plan before the work
    starts, and `dry_run` stops there. `options` are those of method context.
    """
    asked = [canonical(name) for name in ([contrasts] if isinstance(contrasts, str) else contrasts or ())]
    folder = Path(output).resolve()
    earlier = {} if force else _earlier_choices(folder / CHOICES)
    everyone = [subject.absolute() for subject in find_subjects(study, asked or earlier.get("wanted", ()))]
    _check_apart(study, everyone, folder)
    subjects = [subject for subject in _volumes_only(everyone, asked) if acquired(subject)]
    # One visit without a mask would be a head among brains.
    masks = masks and earlier.get("masks", not any(subject.lacks([MASK]) for subject in subjects))
    plan = Plan.of(subjects, wanted_contrasts(subjects, asked or earlier.get("wanted")), masks)
    kind = _checked_layout(layout or earlier.get("layout"), subjects)
    visits = Visits(folder, Layout(kind, plan.wanted), ordered({*plan.contrasts, *earlier.get("delivered", ())}), masks)
    models = Models(folder / "models", ContextSettings().with_options(options or {}), checked_seed(seed), force)
    run = Run(plan, visits, models, executor)

    with nullcontext() if dry_run else claim(folder, files_of(study, everyone), force, folder=True) as right:
        if not force:
            run.resume()
        result = Completion(run.plan.describe(run.lessons, run.pending), folder / "cohort.csv", folder / "report.html")
        announce(result.plan)
        if right is None:
            return result
        own = (result.manifest, result.report, folder / "scores.csv", folder / CHOICES)
        right.allow(*own, renew=(folder / CHOICES).exists())
        right.allow(*(models.path(lesson) for lesson in run.lessons if not models.path(lesson, ".proof").exists()))
        done, spare = set(run.records), [*(c for c in visits.contrasts if c not in plan.wanted), LABELS]
        with open_study(folder / ".prepared", visits.contrasts, masks, True, spare) as prepared:
            run.read(prepared)
            choices = {"wanted": plan.wanted, "delivered": visits.contrasts, "layout": kind, "masks": masks}
            write(folder / CHOICES, json.dumps(choices | {"notice": NOTICE}, indent=2))
            run.learn(prepared)
            result.left_out = run.deliver(prepared, right)
        result.left_out |= {s.name: "it has no 3-D scan" for s in everyone if s.name not in run.stamps}
        run.conclude(result, done, right)
    return result
