"""dedis through each interface: in Python, and as whole commands with start-up and compressed files."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import nibabel as nib
import numpy as np

import dedis
import dltoolbox as dl
from dedis import phantom
from dedis.cohort import Subject, as_manifest
from dedis.methods.propagation.patches import propagate
from dedis.scans.grid import average
from dedis.scans.prepare import prepare
from tests.literal import propagate_literally

from .timing import best, duration, header, in_fresh_process, once, peak_megabytes, row

_MEASURED = """import sys; from dedis.cli import main; status = main(sys.argv[1:])
from benchmarks.timing import peak_megabytes; print(peak_megabytes()); sys.exit(status)"""
_TASK = ("--source", "t1", "--target", "flair")


@contextmanager
def cohort_folder(args: Namespace) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(args.cohort or phantom.write_cohort(folder, 28, voxel=1))


def manifest(subjects: list[Subject], path: Path) -> Path:
    path.write_text(as_manifest(subjects))
    return path


def _python(*arguments: object) -> str:
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def command(*arguments: object, repeat: bool = False) -> list[str]:
    printed = []
    seconds = (best if repeat else once)(lambda: printed.append(_python("-c", _MEASURED, *arguments)))
    return [duration(seconds), f"{float(printed[-1].split()[-1]):.0f}"]


def _in_memory(path: Path) -> nib.Nifti1Image:
    image = nib.load(path)
    return nib.Nifti1Image(np.asarray(image.dataobj), image.affine)


def interfaces(args: Namespace) -> None:
    """Training is on the subjects outside the first of seven folds, and the rest on the first subject."""
    with cohort_folder(args) as cohort, tempfile.TemporaryDirectory() as temporary:
        subjects, folder, backend = dedis.find_subjects(cohort), Path(temporary), ("--backend", args.backend)
        known = manifest([s for i, s in enumerate(subjects) if i % 7], folder / "known.csv")
        t1, flair, output = subjects[0].file("t1"), subjects[0].file("flair"), folder / "out.nii.gz"
        image = _in_memory(t1)

        def timed(name: str, call: Callable[[], object], *words: object) -> None:
            row([name, duration(best(call)), *(command(*words, repeat=True) if words else "––")])

        header("work", "in Python", "whole command", "its peak memory, MB")
        for name, arguments in {
            "dedis --help": ("-m", "dedis", "-h"),
            "import dltoolbox": ("-c", "import dltoolbox"),
        }.items():
            row([f"`{name}`", "–", duration(best(partial(_python, *arguments))), "–"])
        for method in args.only or ("context", "dedis", "mp", "locator"):
            path = Path(args.output or folder, f"{method}.h5")
            if method == "locator":
                row(["locator: train", "–", *command("locate", "train", known, "--source", "t1", "-o", path, *backend)])
                locate = partial(dedis.Locator.load(path).locate, image)
                timed("locator: locate", locate, "locate", "apply", path, t1, "-o", folder / "box", "--force", *backend)
                continue
            row([f"{method}: train", "–", *command("train", known, *_TASK, "--method", method, "-o", path, *backend)])
            model = dedis.load(path)
            timed(
                f"{method}: synthesize",
                partial(model.synthesize, image),
                "synth",
                path,
                t1,
                "-o",
                output,
                "--force",
                *backend,
            )
            timed(f"{method}: load {path.stat().st_size / 1e6:.3g} MB", partial(dedis.load, path))
            timed(f"{method}: save", partial(model.save, path))
        if output.exists():
            score = partial(dedis.score, _in_memory(output), _in_memory(flair), image)
            timed("score", score, "score", output, flair, "--source", t1)
        fold = ("--methods", "context", "--only-folds", 1, "-o", folder / "folds", *backend)
        row(["evaluate: one fold of context and the baselines", "–", *command("evaluate", cohort, *_TASK, *fold)])


def _propagation(subjects: list[Subject], scan: Path, backend: str, literal: bool) -> tuple[float, float, float]:
    dl.set_backend(backend)
    method, brain = dedis.train(subjects, "t1", "flair", "mp").method, prepare(scan).brain()
    seconds, megabytes = once(partial(method.predict, brain)), peak_megabytes()
    if not literal:
        return seconds, megabytes, 0
    grid, s = brain.frame.grid(method.voxel, method.sources.shape[1:]), method.settings
    source, mask = (average(a, brain.frame.native, grid) for a in (brain.sources[0], brain.mask))
    few = np.zeros(mask.shape, bool)
    few[tuple(slice(n // 2, n // 2 + 3) for n in mask.shape)] = True
    arguments = (method.sources, method.targets, s.patch, s.window, s.k, s.cell, s.alphas)
    assert np.allclose(*(run(source, few, *arguments) for run in (propagate, propagate_literally)))
    set_up, loop = (once(partial(propagate_literally, source, m, *arguments)) for m in (few & False, few))
    return seconds, megabytes, (loop - set_up) * np.count_nonzero(mask) / few.sum()


def propagation(args: Namespace) -> None:
    """The literal Python loop is timed on 27 voxels, and scaled to the brain."""
    header("atlases", "mp, one volume", "peak memory, MB", "literal loop over ours")
    with cohort_folder(args) as cohort:
        first, *others = dedis.find_subjects(cohort)
        for count in (6, 24):
            seconds, megabytes, loop = in_fresh_process(
                _propagation, others[:count], first.file("t1"), args.backend, count == 24
            )
            row([count, duration(seconds), f"{megabytes:.0f}", f"{loop / seconds:.0f}×" if loop else "–"])


def scale(args: Namespace) -> None:
    """The cohort's subjects are listed again under new names, to make a larger one."""
    header("subjects", "train", "its peak memory, MB", "synth", "its peak memory, MB")
    with cohort_folder(args) as cohort, tempfile.TemporaryDirectory() as temporary:
        subjects, folder = dedis.find_subjects(cohort), Path(temporary)
        for count in (28, 280):
            copies = [Subject(f"s{i}", f"s{i}", s.files) for i, s in enumerate(islice(cycle(subjects), count))]
            listed, model = manifest(copies, folder / f"{count}.csv"), folder / f"{count}.h5"
            training = command("train", listed, *_TASK, "-o", model)
            row([count, *training, *command("synth", model, listed, "-o", folder / str(count))])
