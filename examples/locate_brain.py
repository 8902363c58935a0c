"""Tilts a scan that the locator has not seen, finds its box, and aligns it again."""

import nibabel as nib
import numpy as np
from scans import arguments

import dedis
from dedis.locator import Box

args = arguments(__doc__)
unseen, *known = dedis.find_subjects(args.cohort, [args.source])
locator = dedis.Locator.train(known, args.source, samples=10_000 if args.simulated else 150_000)

scan = nib.load(unseen.file(args.source))
tilt = Box(centre=(15, -10, 5), angles=(12, -6, 17), size=(1, 1, 1)).matrix
tilted = nib.Nifti1Image(np.asarray(scan.dataobj), tilt @ scan.affine)

location = locator.locate(tilted)
print("Tilted by (12, -6, 17) degrees, and found at", np.round(location.box.angles, 1))
locator.picture(tilted, location).savefig(args.output / "box.png")
locator.align(tilted, location).to_filename(args.output / "aligned.nii.gz")
