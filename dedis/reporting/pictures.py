"""Pictures of volumes, as arrays and as figures."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..scans.brain import Pair

PLANES = ("axial", "coronal", "sagittal")
ERROR_RANGE = 0.6
"""In brain means."""


def focus(pair: Pair) -> tuple[int, ...]:
    """The voxel that pictures cut through: where the lesion is largest, or else the middle of the brain."""
    if pair.lesion is None or not pair.lesion.any():
        return tuple(n // 2 for n in pair.target.shape)
    return tuple(int(pair.lesion.sum(axis=others).argmax()) for others in ((1, 2), (0, 2), (0, 1)))


def planes(volume: np.ndarray, at: Sequence[int], spacing: Sequence[float], pixel: float = 1.0) -> list[np.ndarray]:
    """The three `PLANES` through a voxel, upright, in square pixels of `pixel` mm, the subject's left on the left."""
    cuts = []
    for axis in range(3):
        rows, columns = (
            (np.arange(pixel / 2, volume.shape[other] * spacing[other], pixel) / spacing[other]).astype(int)
            for other in range(3)
            if other != axis
        )
        cuts.append(volume[(slice(None),) * axis + (at[axis],)][np.ix_(rows[::-1], columns)])
    return cuts


def white_point(cuts: Sequence[np.ndarray]) -> float:
    """By the middle of each cut, or a scalp's fat would leave the brain dark."""
    middles = [
        c[..., c.shape[-2] // 5 : -(c.shape[-2] // 5) or None, c.shape[-1] // 5 : -(c.shape[-1] // 5) or None]
        for c in cuts
    ]
    values = np.concatenate([middle[middle != 0] for middle in middles])
    return 1.1 * float(np.quantile(values, 0.99)) if len(values) else 1.0


def comparison(source: list[np.ndarray], truth: list[np.ndarray], outputs: Mapping[str, list[np.ndarray]]) -> Any:
    """A figure with a row for each plane: the source, the truth, and each output beside its error."""
    from matplotlib.figure import Figure

    grey = {"cmap": "gray", "vmin": 0, "vmax": white_point(truth)}
    columns = [("source", source, grey | {"vmax": white_point(source)}), ("truth", truth, grey)]
    for name, cuts in outputs.items():
        errors = [(cut - true) * (true != 0) for cut, true in zip(cuts, truth)]
        columns += [
            (name, cuts, grey),
            ("error", errors, {"cmap": "RdBu_r", "vmin": -ERROR_RANGE, "vmax": ERROR_RANGE}),
        ]
    heights = [cut.shape[0] / cut.shape[1] for cut in truth]
    figure = Figure((1.7 * len(columns) + 0.9, 1.7 * sum(heights) + 0.5), layout="constrained")
    axes = figure.subplots(3, len(columns), height_ratios=heights)
    for column, (name, cuts, style) in zip(axes.T, columns):
        column[0].set_title(name, parse_math=False)
        for ax, cut in zip(column, cuts):
            shown = ax.imshow(cut, **style)
            ax.set(xticks=[], yticks=[])
    for ax, plane in zip(axes[:, 0], PLANES):
        ax.set_ylabel(plane)
    figure.colorbar(shown, ax=axes[:, -1], label="output − truth, in brain means", aspect=35)
    return figure


def strip(rows: Sequence[list[np.ndarray]]) -> bytes:
    """Several volumes' planes side by side, as one grey PNG."""
    from PIL import Image

    cuts = [(cut / white).clip(0, 1) for row in rows for white in [white_point(row)] for cut in row]
    height = max(map(len, cuts))
    grey = np.hstack([np.pad(c, [((height - len(c)) // 2, (height - len(c) + 1) // 2), (2, 2)]) for c in cuts])
    Image.fromarray((255 * grey).astype(np.uint8)).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def png(figure: Any, dpi: float = 110) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
    return buffer.getvalue()


def film(
    sources: Sequence[np.ndarray], made: np.ndarray, half_width: np.ndarray | None, spacing: Sequence[float]
) -> tuple[bytes, int]:
    """A JPEG with a row for each of up to 40 axial slices, from the lowest, and their number.

    A row has the `sources`, what was `made` of them, and its `half_width` from 0 to `ERROR_RANGE` brain means.
    """
    from matplotlib import colormaps
    from PIL import Image

    slices = np.unique(np.linspace(0, len(made) - 1, min(len(made), 42)).round().astype(int)[1:-1])
    width, height = (max(8, round(n * mm / 0.8 / 8) * 8) for n, mm in zip(made.shape[:0:-1], spacing[:0:-1]))
    panels = [
        (a[slices] / white_point([a[slices[len(slices) // 3 : -len(slices) // 5], ::3, ::3]]), "gray")
        for a in (*sources, made)
    ]
    if half_width is not None:
        panels.append((half_width[slices] / (ERROR_RANGE * made[made != 0].mean()), "inferno"))
    sheet = Image.new("RGB", (width * len(panels), height * len(slices)))
    for column, (stack, colours) in enumerate(panels):
        palette = colormaps[colours](np.arange(256), bytes=True)[:, :3].tobytes()
        for row, cut in enumerate((255 * stack.clip(0, 1)).astype(np.uint8)):
            picture = Image.fromarray(cut[::-1]).resize((width, height), Image.Resampling.BICUBIC)
            picture.putpalette(palette)
            sheet.paste(picture, (column * width, row * height))
    sheet.save(buffer := io.BytesIO(), "jpeg", quality=82)
    return buffer.getvalue(), len(slices)
