"""Scores with their confidence intervals. People are the unit, since one person's visits are not independent."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ..methods.baselines import BASELINES
from .results import Results, Table

TRIVIAL = [kind.name for kind in BASELINES]
_SHOWN = {"MSE": 4, "NCC": 3, "SSIM": 3, "PSNR": 1, "lesion Dice": 2, "spots found": 1, "spots invented": 1}
_BOUNDS = {"NCC": (-1, 1), "SSIM": (-1, 1), "lesion Dice": (0, 1)}


def by_person(results: Results, method: str, metric: str = "MSE") -> dict[str, float]:
    """Each test person's mean on the `brain` protocol."""
    found = defaultdict(list)
    for row in results.rows(method):
        if metric in row["brain"]:
            found[row["person"]].append(row["brain"][metric])
    return {person: float(np.mean(values)) for person, values in found.items()}


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def with_interval(values: np.ndarray, digits: int = 4, bounds: tuple[float, float] = (0, np.inf)) -> str:
    """The mean, and Student's 95 % interval of it, within the `bounds` that the score has."""
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if len(values) else "-"
    mean, half = values.mean(), stdtrit(len(values) - 1, 0.975) * _standard_error(values)
    low, high = np.clip([mean - half, mean + half], *bounds)
    return f"{mean:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


class Comparison(NamedTuple):
    """A method's MSE beside that of the best baseline, person by person."""

    baseline: str
    ours: np.ndarray
    theirs: np.ndarray

    @classmethod
    def of(cls, results: Results, method: str) -> "Comparison":
        ours, trivial = by_person(results, method), {m: by_person(results, m) for m in TRIVIAL if results.rows(m)}
        best = min(trivial, key=lambda name: np.mean(list(trivial[name].values())))
        both = [person for person in ours if person in trivial[best]]
        return cls(best, *(np.array([errors[person] for person in both]) for errors in (ours, trivial[best])))

    @property
    def wins(self) -> int:
        return int((self.ours < self.theirs).sum())

    @property
    def p(self) -> float:
        """Of a two-sided paired t-test."""
        if len(gain := self.theirs - self.ours) < 2 or not gain.std():
            return float("nan")
        return float(2 * stdtr(len(gain) - 1, -abs(gain.mean()) / _standard_error(gain)))

    def __str__(self) -> str:
        test = "" if np.isnan(self.p) else f"; paired t-test, p = {self.p:.2g}"
        return (
            f"MSE {with_interval(self.ours)}, against {with_interval(self.theirs)} for the "
            f"best baseline, {self.baseline}; lower in {self.wins} of {len(self.ours)} people{test}"
        )


def interval_table(results: Results) -> Table:
    metrics = [metric for metric in _SHOWN if by_person(results, results.methods[0], metric)]

    def cell(method: str, metric: str) -> str:
        values = np.array(list(by_person(results, method, metric).values()))
        return with_interval(values, _SHOWN[metric], _BOUNDS.get(metric, (0, np.inf)))

    rows = [[method, *(cell(method, metric) for metric in metrics)] for method in results.methods]
    return Table(
        "held-out people", "brain protocol; mean over people [95 % confidence interval]", [["method", *metrics], *rows]
    )
