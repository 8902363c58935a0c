"""The outcome of a cross-validation, and its tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..metrics import DATA_RANGE, mean_std

PAPER = ("MAE", "MSE", "NCC")
BRAIN = ("MAE", "MSE", "NCC", "PSNR", "SSIM")
LESION = ("lesion MSE", "lesion contrast", "true contrast", "lesion Dice", "true Dice")
SPOTS = ("true spots", "spots found", "spots invented")
FLUID = ("fluid", "true fluid")
INTERVALS = ("coverage", "widest tenth")
_DIGITS = {"PSNR": 2} | dict.fromkeys(SPOTS, 1)


@dataclass
class Fold:
    """One method's results on one fold."""

    method: str
    number: int
    training_seconds: float
    model_bytes: int
    curves: dict[str, list[float]]
    filters: list[np.ndarray]
    rows: list[dict[str, Any]]
    """For each scored subject: ``subject``, ``split``, ``seconds`` a slice, ``paper``, ``brain``, maybe ``raw``."""
    pictures: dict[str, dict[str, list[np.ndarray]]]
    """The planes of the source, the truth and the output, for the first subject of each split."""


class Table(NamedTuple):
    title: str
    note: str
    rows: list[list[str]]
    """The header first."""

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows)]
        lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in self.rows)
        return "\n".join([f"{self.title}: {self.note}", *lines])


@dataclass(repr=False)
class Results:
    """Prints as tables."""

    task: str
    k: int
    """The number of folds, or 0 for a stored model."""
    folds: list[Fold]
    left_out: dict[str, str] = field(default_factory=dict)
    """The bad visits, with their causes."""

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(fold.method for fold in self.folds))

    def rows(self, method: str, split: str = "test") -> list[dict[str, Any]]:
        return [row for fold in self.folds if fold.method == method for row in fold.rows if row["split"] == split]

    def values(self, method: str, protocol: str, metric: str, split: str = "test") -> np.ndarray:
        """One for each slice on the ``paper`` and ``raw`` protocols, and for each subject on ``brain``."""
        found = [row[protocol][metric] for row in self.rows(method, split) if metric in row.get(protocol, {})]
        return np.hstack(found) if found else np.zeros(0)

    def _scores(self, protocols: list[str], metrics: tuple[str, ...]) -> list[list[str]]:
        table = [["method", *metrics]]
        for split in ("test", "training"):
            for method in self.methods:
                for protocol in protocols:
                    columns = [self.values(method, protocol, metric, split) for metric in metrics]
                    label = method + ", net's own output" * (protocol == "raw") + ", training" * (split != "test")
                    if len(columns[0]):
                        table.append([label, *(mean_std(c, _DIGITS.get(m, 4)) for m, c in zip(metrics, columns))])
        return table

    def _costs(self) -> Iterator[list[str]]:
        yield ["method", "seconds a slice", "training, seconds", "model, MB"]
        for method in self.methods:
            seconds, size = np.mean([(f.training_seconds, f.model_bytes) for f in self.folds if f.method == method], 0)
            per_slice = np.mean([row["seconds"] for row in self.rows(method)])
            yield [method, f"{per_slice:.4f}", f"{seconds:.0f}", f"{size / 1e6:.1f}" if size else "-"]

    def tables(self) -> list[Table]:
        brain = f"inside the brain, in brain means (data range {DATA_RANGE:g}); mean (std) over subjects"
        sliced = "z-scored 2 mm slices; mean (std) over slices"
        parts = [
            ("in lesions", "contrast: their mean over the rest's; Dice: of as many of the brightest voxels", LESION),
            ("in bright spots", "how many a subject, found without labels", SPOTS),
            ("in fluid", "its level deep in the brain, in brain means", FLUID),
            ("of the 90 % intervals", "the voxels inside them; the squared error in the widest tenth", INTERVALS),
        ]
        tables = [
            Table("paper protocol", sliced, self._scores(["paper", "raw"], PAPER)),
            Table("brain protocol", brain, self._scores(["brain"], BRAIN)),
            *(Table(f"brain protocol {title}", note, self._scores(["brain"], names)) for title, note, names in parts),
            Table("cost", "reading and writing aside; mean over folds", list(self._costs())),
        ]
        return [table for table in tables if len(table.rows) > 1]

    def per_subject(self) -> Iterator[list[object]]:
        """The rows of ``scores.csv``."""
        protocols = {"paper": PAPER, "raw": PAPER, "brain": BRAIN + LESION + SPOTS + FLUID + INTERVALS}
        columns = [(protocol, metric) for protocol, metrics in protocols.items() for metric in metrics]
        yield ["subject", "method", "fold", "split", *(f"{p} {m}" for p, m in columns), "seconds a slice"]
        for fold in self.folds:
            for row in fold.rows:
                values = [*(row.get(protocol, {}).get(metric, []) for protocol, metric in columns), row["seconds"]]
                cells = [round(float(np.mean(v)), 6) if np.size(v) else None for v in values]
                yield [row["subject"], fold.method, fold.number, row["split"], *cells]

    @property
    def title(self) -> str:
        run, tested = len({fold.number for fold in self.folds}), len(self.rows(self.methods[0]))
        return f"{self.task}: " + f"{run} of {self.k} folds, " * bool(self.k) + f"{tested} test subjects"

    def __repr__(self) -> str:
        return "\n\n".join([self.title, *map(str, self.tables())])
