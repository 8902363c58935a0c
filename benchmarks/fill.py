"""``dedis fill`` on a cohort with hidden scans: its time, its memory, and its expected error beside the true one."""

import csv
import tempfile
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np

import dedis
from dedis.cohort import Subject
from dedis.reporting.evidence import with_interval

from .synthesis import cohort_folder, command, manifest
from .timing import header, row

CONTRASTS = ("t1", "t2", "flair")


def _study(subjects: list[Subject], copies: int, path: Path) -> tuple[Path, dict[str, tuple[str, Path]]]:
    """A manifest in which nine subjects lack one contrast each, listed so many times, and what they lack."""
    hidden = {s.name: (c, s.file(c)) for s, c in zip(subjects[1::3], CONTRASTS * 3)}
    visits = [
        Subject(
            s.name + f"-{copy}" * bool(copy),
            s.person,
            {c: f for c, f in s.files.items() if c != hidden.get(s.name, [""])[0]},
        )
        for copy in range(copies)
        for s in subjects
    ]
    return manifest(visits, path), hidden


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def complete(args: Namespace) -> None:
    """With ``--only 10``, the cohort is listed ten times over."""
    with cohort_folder(args) as cohort, tempfile.TemporaryDirectory() as temporary:
        subjects, copies, folder = (
            dedis.find_subjects(cohort),
            int((args.only or [1])[0]),
            Path(args.output or temporary),
        )
        study, hidden = _study(subjects, copies, Path(temporary, "study.csv"))
        header("visits", "run", "time", "peak memory, MB")
        for run in ("first", "again"):
            row([len(subjects) * copies, run, *command("fill", study, "-o", folder, "--backend", args.backend)])
        expected, found = defaultdict(list), defaultdict(list)
        for scores in _rows(folder / "scores.csv"):
            if scores["method"] == "context":
                expected[scores["model"].split()[0]].append(float(scores["brain MSE"]))
        for visit in _rows(folder / "cohort.csv"):
            if visit["subject"] in hidden:
                contrast, truth = hidden[visit["subject"]]
                source = folder / visit["t2" if contrast == "t1" else "t1"]
                found[contrast].append(dedis.score(folder / visit[contrast], truth, source).brain["MSE"])
        header("contrast", "expected `brain` MSE [95 % interval]", "on the hidden scans", "each")
        for contrast, errors in found.items():
            each = ", ".join(f"{error:.3f}" for error in errors)
            row([contrast, with_interval(np.array(expected[contrast]), 3), f"{np.mean(errors):.3f}", each])
