"""The subcommands: each makes one call of the API, and prints its result."""

import logging
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import dedis

from ..cohort import MANIFESTS, as_manifest
from ..errors import InputError
from ..runtime.parallel import open_executor
from ..workflows.synthesize import synthesize_scan

log = logging.getLogger("dedis")


def _given(args: Namespace, names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names.split()}


def _learning(args: Namespace) -> dict[str, Any]:
    options = dict(args.option) | ({"sparsity": args.sparsity} if args.sparsity else {})
    return _given(args, "seed preset output force") | {"options": options, "masks": not args.no_masks}


def demo(args: Namespace) -> None:
    from ..workflows.demo import run_demo

    folder = Path(args.output or "dedis-demo")
    print("This data is simulated: it shows the workflow, and says nothing about real scans.", flush=True)
    for method, scores in run_demo(folder, args.force, partial(print, flush=True)).items():
        print(f"\n{method}, T1 -> FLAIR on an unseen subject\n{scores}")
    print("\nJudge by the brain protocol: the paper's mostly measures the brain's outline.")
    print(f"See {folder / 'completed/report.html'}, and the methods side by side in {folder / 'demo.png'}.")


def fill(args: Namespace) -> int:
    options: dict[str, Any] = _given(args, "contrasts layout dry_run seed force") | {
        "options": dict(args.option),
        "masks": not args.no_masks,
    }
    with open_executor(args.jobs, args.dask) as executor:
        done = dedis.fill(args.study, args.output, executor=executor, announce=partial(print, flush=True), **options)
    if not args.dry_run:
        print(done)
    return 1 if done.unfilled or done.left_out else 0


def list_cohort(args: Namespace) -> None:
    sys.stdout.buffer.write(as_manifest(dedis.find_subjects(args.cohort)).encode(errors="surrogateescape"))


def train(args: Namespace) -> None:
    method = args.method or ("dedis" if args.sparsity or args.preset == "paper" else "context")
    model = dedis.train(args.cohort, args.source, args.target, method, overwrite=False, **_learning(args))
    print(f"wrote {args.output}: {model}")


def synth(args: Namespace) -> int:
    first = Path(args.scans[0])
    is_cohort = first.is_dir() or first.suffix.lower() in ("", *MANIFESTS)
    if is_cohort and len(args.scans) == 1 and not args.output.endswith((".nii", ".nii.gz")):
        return _synth_cohort(args)
    synthesize_scan(args.model, args.scans, args.output, args.uncertainty, args.mask, args.any_contrast, args.force)
    print("wrote", " and ".join(filter(None, [args.output, args.uncertainty])))
    return 0


def _synth_cohort(args: Namespace) -> int:
    if args.mask:
        raise InputError("--mask is for one scan: in a cohort, name each mask like s01_mask.nii.gz")
    if args.uncertainty:
        raise InputError("--uncertainty is for one scan: a cohort gets a map beside each image without it")
    options = _given(args, "missing_only any_contrast force") | {"masks": not args.no_masks}
    with open_executor(args.jobs, args.dask) as executor:
        outcome = dedis.synthesize_cohort(args.model, args.scans[0], args.output, executor=executor, **options)
    for state, reasons in (("skipped", outcome.skipped), ("failed", outcome.failed), ("foreign", outcome.foreign)):
        for name, reason in reasons.items():
            log.warning("%s %s: %s", state, name, reason)
    counts = [
        f"{len(getattr(outcome, state))} {state.replace('_', ' ')}"
        for state in ("written", "already_done", "skipped", "failed")
    ]
    counts += [f"{len(outcome.foreign)} unlike the training scans"] * bool(outcome.foreign)
    print(f"{', '.join(counts)}; check them in {outcome.contact_sheet}")
    return 1 if outcome.failed else 0


def score(args: Namespace) -> None:
    print(dedis.score(args.prediction, args.truth, args.source, labels=args.labels, mask=args.mask))


def evaluate(args: Namespace) -> None:
    chosen = _given(args, "model methods folds only_folds")
    with open_executor(args.jobs, args.dask) as executor:
        print(
            dedis.evaluate(
                args.cohort, args.source or (), args.target or "", executor=executor, **chosen, **_learning(args)
            )
        )
    print(f"\nwrote {Path(args.output, 'report.html')} and {Path(args.output, 'scores.csv')}")


def train_locator(args: Namespace) -> None:
    from ..workflows.locate import train_locator

    train_locator(args.cohort, args.source, args.output, args.samples, args.seed, args.force)
    print(f"wrote {args.output}")


def locate(args: Namespace) -> None:
    from ..workflows.locate import locate

    box = locate(args.locator, [args.scan, *args.others], Path(args.output), args.align, args.force).box
    for name, unit in (("centre", "mm"), ("angles", "degrees"), ("size", "mm")):
        print(f"{name:6}", *(f"{value:7.1f}" for value in getattr(box, name)), unit)
    print(f"wrote {args.output}")
