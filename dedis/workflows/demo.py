"""The whole workflow on a small simulated cohort."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import phantom
from ..cohort import Subject, find_subjects
from ..metrics import Scores
from ..model import train
from ..reporting import pictures
from ..runtime.outputs import claim, write
from ..scans import volume
from ..scans.prepare import prepare
from .fill import fill
from .score import score

SUBJECTS = 9
OPTIONS: dict[str, dict[str, Any]] = {
    "context": {"samples": 500_000},
    "dedis": {"pixel": 4, "epochs": 30},
    "mp": {"pixel": 4},
}
"""Smaller than the defaults, so that the demo takes seconds."""


def _complete(folder: Path, subjects: list[Subject], say: Callable[[str], object]) -> None:
    """Complete a copy of the cohort in which the last two subjects lack a FLAIR, and compare with what they lack."""
    hidden = subjects[-2:]
    for subject in subjects:
        (own := folder / "study" / subject.name).mkdir(parents=True, exist_ok=True)
        for contrast in ("t1", "t2", "seg", *["flair"] * (subject not in hidden)):
            write(own / subject.file(contrast).name, subject.file(contrast).read_bytes())
    say(f"\n$ dedis fill {folder / 'study'} -o {folder / 'completed'}")
    done = fill(folder / "study", folder / "completed", options=OPTIONS["context"], force=True, announce=say)
    say(str(done))
    for subject in hidden:
        ncc = score(done.written[subject.name]["flair"], subject.file("flair"), subject.file("t1")).brain["NCC"]
        say(f"The synthetic FLAIR of {subject.name} correlates with the hidden one at {ncc:.2f}.")


def _compare(folder: Path, subjects: list[Subject]) -> dict[str, Scores]:
    """Train each method from T1 to FLAIR, and score it on an unseen subject."""
    *known, unseen = subjects
    pair, outputs = prepare(unseen.file("t1"), unseen.file("flair"), labels=unseen.file("seg")).pair(), {}
    for method, options in OPTIONS.items():
        model = train(known, "t1", "flair", method, options=options, output=folder / f"{method}.h5", force=True)
        made = model.run([unseen.file("t1")])
        volume.write(made.image, folder / f"{method}_flair.nii.gz")
        outputs[method] = made.values / made.values[pair.covered].mean()

    volumes = [pair.brain.sources[0], pair.target, *outputs.values()]
    source, truth, *cuts = (pictures.planes(a, pictures.focus(pair), pair.brain.frame.spacing, 2) for a in volumes)
    figure = pictures.comparison(source, truth, dict(zip(outputs, cuts)))
    figure.suptitle("T1 → FLAIR on a simulated subject that no method has seen")
    write(folder / "demo.png", pictures.png(figure, 90))
    return {method: Scores.of(values, pair) for method, values in outputs.items()}


def run_demo(folder: Path, force: bool, say: Callable[[str], object]) -> dict[str, Scores]:
    with claim(folder, [], force, folder=True) as right:
        right.allow(*(path for path in folder.rglob("[!.]*") if path.is_file()))
        subjects = find_subjects(phantom.write_cohort(folder / "cohort", SUBJECTS))[:SUBJECTS]
        _complete(folder, subjects, say)
        return _compare(folder, subjects)
