"""The paper's experiment: every method cross-validated beside the trivial baselines, with a report."""

from scans import arguments

import dedis

args = arguments(__doc__)
small = {"folds": 2, "options": {"pixel": 6, "voxel": 4, "samples": 100_000}} if args.simulated else {}
print(dedis.evaluate(args.cohort, args.source, args.target, output=args.output / "comparison", **small))
print(f"\nOpen {args.output / 'comparison' / 'report.html'}")
