"""The command line that the MRI examples share."""

import argparse
from pathlib import Path

import dltoolbox
from dedis import phantom


def arguments(description: str | None) -> argparse.Namespace:
    """Without a cohort, a small one is simulated, and `simulated` is set."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cohort", nargs="?", help="a folder or a manifest (default: a simulated cohort)")
    parser.add_argument("--source", default="t1")
    parser.add_argument("--target", default="flair")
    parser.add_argument("--backend", choices=["numpy", "cupy"], default="numpy")
    parser.add_argument("-o", "--output", type=Path, default="out", help="a folder for the results")
    args = parser.parse_args()
    dltoolbox.set_backend(args.backend)
    args.output.mkdir(parents=True, exist_ok=True)
    args.simulated = args.cohort is None
    if args.simulated:
        print("This data is simulated.")
        args.cohort = args.output / "phantoms"
        if not args.cohort.exists():
            phantom.write_cohort(args.cohort, subjects=6, voxel=4)
    return args
