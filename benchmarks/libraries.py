"""Our own array functions beside SciPy's, where it has the same."""

from argparse import Namespace

import numpy as np
from scipy import ndimage

from dedis import phantom
from dedis.methods.context.cubes import box_mean
from dedis.scans.foreground import bounding_box, fill_holes

from .timing import best, duration, header, row


def compare(args: Namespace) -> None:
    mask = np.pad(np.asarray(phantom.simulate(0, voxel=1)["mask"].dataobj) > 0, 20)
    tight = mask[bounding_box(mask)]
    cubes = tight[::2, ::2, ::2].astype(np.float32)
    header("function", "ours", "SciPy's over ours")
    for name, ours, theirs in (
        ("bounding_box", lambda: bounding_box(mask), lambda: ndimage.find_objects(mask.view(np.uint8))),
        ("fill_holes", lambda: fill_holes(tight), lambda: ndimage.binary_fill_holes(tight)),
        ("box_mean", lambda: box_mean(cubes, 7), lambda: ndimage.uniform_filter(cubes, 7, mode="constant")),
    ):
        row([name, duration(seconds := best(ours)), f"{best(theirs) / seconds:.1f}×"])
