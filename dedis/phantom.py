"""A simulated cohort: heads with a folded cortex, ventricles and lesions, imaged by the MR signal equations."""

from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage, special

from .scans import volume
from .scans.volume import Image, PathLike

CONTRASTS = ("t1", "t2", "flair", "dwi")

_TISSUES = {  # Proton density, T1 and T2 in ms at 1.5 T, and diffusivity in 10⁻³ mm²/s.
    "white": (0.70, 600, 75, 0.70),
    "grey": (0.83, 1000, 100, 0.85),
    "fluid": (1.00, 4000, 1500, 3.00),
    "lesion": (0.92, 1350, 170, 0.55),
    "bone": (0.08, 400, 30, 0.30),
    "scalp": (0.90, 350, 70, 0.60),
}
_NOISE = 0.015  # Of white matter's signal.
_SEMI_AXES = np.array([60.0, 82.0, 66.0])


def signal(contrast: str, density: float, t1: float, t2: float, diffusivity: float) -> float:
    """A tissue's brightness under spin echo, with an inversion that nulls fluid (FLAIR) or b = 1000 (DWI)."""
    tr, te = {"t1": (500, 10), "t2": (5000, 100), "flair": (9000, 110), "dwi": (5000, 90)}[contrast]
    recovered = 1 - np.exp(-tr / t1)
    if contrast == "flair":
        recovered = abs(1 - 2 * np.exp(-2250 / t1) + np.exp(-tr / t1))
    return density * recovered * np.exp(-te / t2 - diffusivity * (contrast == "dwi"))


def _field(rng: np.random.Generator, axes: list[np.ndarray], wavelength: float) -> np.ndarray:
    """Smooth noise of unit variance that is the same at every voxel size."""
    knots = np.arange(-130, 130, wavelength / 3)
    z, y, x = (np.exp(-(((axis.reshape(-1, 1) - knots) * 4 / wavelength) ** 2) / 2) for axis in axes)
    field = np.einsum("ai,bj,ck,ijk->abc", z, y, x, rng.standard_normal([len(knots)] * 3), optimize=True)
    return (field / field.std()).astype(np.float32)


def _anatomy(rng: np.random.Generator, voxel: float, head: bool) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each tissue's share of each voxel, and the brain's mask."""
    extent = np.array([200, 232, 200] if head else [152, 200, 168])
    axes = [(np.arange(n) - (n - 1) / 2) * voxel for n in np.ceil(extent / voxel)]
    z, y, x = np.ix_(*(axis.astype(np.float32) for axis in axes))
    centre, semi_axes = rng.uniform(-3, 3, 3), _SEMI_AXES * rng.uniform(0.93, 1.05, 3)
    z, y, x = z - np.float32(centre[0]), y - np.float32(centre[1]), x - np.float32(centre[2])

    def depth(at: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Roughly the millimetres below an ellipsoid's surface."""
        squares = sum(((a - np.float32(c)) / np.float32(r)) ** 2 for a, c, r in zip((z, y, x), at, radii))
        return (1 - np.sqrt(squares)) * np.float32(radii.min())

    def inside(millimetres: np.ndarray) -> np.ndarray:
        return special.expit(millimetres * (4 / voxel))

    below = depth(np.zeros(3), semi_axes) + 0.8 * _field(rng, axes, 90) - 0.02 * y * abs(x) / 30
    sulci = 4.0 * abs(_field(rng, axes, 26)) + (below - rng.uniform(12, 17)).clip(0) * 0.6
    fissure = abs(x) + (12 - z).clip(0) * (below - 22).clip(0) * 0.1
    folds = np.minimum(np.minimum(sulci, fissure) - 0.3, below - 1.5)
    wide = rng.uniform(0.75, 1.35)
    ventricles = np.maximum(*(depth(np.array([6, 0, side * 10]), np.array([8, 27, 5]) * wide) for side in (-1, 1)))
    nuclei = np.maximum(*(depth(np.array([-8, 4, side * 20]), np.array([9, 15, 8])) for side in (-1, 1)))
    places = rng.uniform([-10, -40, 22], [25, 40, 34], (2, 3)) * [[1, 1, side] for side in rng.choice([-1, 1], 2)]
    lesions = np.maximum(*(depth(place, rng.uniform(0.7, 1.3, 3) * r) for place, r in zip(places, (16, 8))))

    shares: dict[str, np.ndarray] = {}
    left = np.ones_like(below)
    layers = [("fluid", np.maximum(-folds, ventricles)), ("lesion", lesions + 2 * _field(rng, axes, 22))]
    layers += [("grey", np.maximum(2.2 - folds, nuclei)), ("white", below + 99)]
    if head:
        neck = np.minimum(58 - np.hypot(x, 0.85 * (y - 8)), -z)
        skin = np.maximum(below + 15, neck)
        left = inside(skin)
        layers = [("scalp", -below - 6), ("bone", -below), *layers]
    for tissue, millimetres in layers:  # Each covers those after it.
        shares[tissue] = left * inside(millimetres)
        left = left - shares[tissue]
    return shares, ndimage.binary_fill_holes(below > 0)


def simulate(seed: int, voxel: float = 2.0, head: bool = False) -> dict[str, Image]:
    """One subject's `CONTRASTS`, lesion labels (``seg``) and brain ``mask``; with `head`, not skull-stripped."""
    rng = np.random.default_rng(seed)
    shares, brain = _anatomy(rng, voxel, head)
    axes = [(np.arange(n) - n / 2) * voxel for n in brain.shape]
    arrays = {"seg": (brain & (shares["lesion"] > 0.5)).astype(np.uint8), "mask": brain.astype(np.uint8)}
    tissues = {name: np.multiply(values, rng.normal(1, 0.015, 4)) for name, values in _TISSUES.items()}
    for contrast in CONTRASTS:
        levels = {name: float(signal(contrast, *values)) for name, values in tissues.items()}
        clean = sum(share * (levels[name] / levels["white"]) for name, share in shares.items())
        real, imaginary = _NOISE * rng.standard_normal((2, *brain.shape), np.float32)
        magnitude = np.hypot(clean * np.exp(0.03 * _field(rng, axes, 200)) + real, imaginary)
        arrays[contrast] = np.ceil(magnitude * rng.uniform(400, 1600) * (brain | head)).astype(np.int16)
    affine = from_matvec(voxel * np.eye(3), -voxel * (np.array(brain.shape) - 1) / 2)[[2, 1, 0, 3]]
    return {name: volume.from_grid(array, affine) for name, array in arrays.items()}


def write_cohort(folder: PathLike, subjects: int = 8, voxel: float = 2.0, head: bool = False, seed: int = 0) -> Path:
    """Write ``folder/phantom01/phantom01_t1.nii.gz`` and so on, with lesion labels, and return `folder`."""
    for i in range(subjects):
        name = f"phantom{i + 1:02d}"
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for contrast, image in simulate(seed + i, voxel, head).items():
            if contrast != "mask":
                volume.write(image, Path(folder, name, f"{name}_{contrast}.nii.gz"))
    return Path(folder)
