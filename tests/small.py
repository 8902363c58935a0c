"""Settings and helpers that make the synthesis tests quick."""

import nibabel as nib
import numpy as np

import dedis
from dedis.scans.registration import rigid

VOXEL = 4
OPTIONS = {
    "context": {"voxel": 4, "samples": 60_000, "width": 48},
    "dedis": {"pixel": 8, "epochs": 30},
    "mp": {"pixel": 8, "window": 3, "k": 2},
}
TASK = ["--source", "t1", "--target", "flair"]


def flags(method):
    return [word for name, value in OPTIONS[method].items() for word in ("--option", f"{name}={value}")]


def voxels(image):
    return np.asarray(image.dataobj)


def like(image, data=None, affine=None):
    return nib.Nifti1Image(voxels(image) if data is None else data, image.affine if affine is None else affine)


def assert_learned(model, source, truth):
    """Better than copying the source, and than any one image for all subjects could be.

    The paper's net is neither, on real scans too. It must follow the truth, and change with what its source shows.
    """
    image = model.synthesize(source)
    ours, copied = (dedis.score(made, truth, source).brain for made in (image, source))
    data = voxels(source)
    front = np.arange(data.shape[1])[:, None] > data.shape[1] / 2
    other = model.synthesize(like(source, data * np.where(front, 0.6, 1)), any_contrast=True)
    assert abs(voxels(other) - voxels(image))[data > 0].mean() > 0.005 * voxels(image)[data > 0].mean()
    assert ours["NCC"] > 0.25
    assert ours["MSE"] < copied["MSE"] or model.method.name == "dedis"


def error(model, subject, *sources):
    image = model.synthesize(*(sources or [subject["t1"]]))
    return dedis.score(image, subject["flair"], subject["t1"]).brain["MSE"]


def moved(image, degrees=(0, 0, 0), mm=(0, 0, 0)):
    """By its header."""
    return like(image, affine=rigid(degrees, mm, np.zeros(3)) @ image.affine)
