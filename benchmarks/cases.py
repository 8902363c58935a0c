"""The work that each side of the toolbox benchmark does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

Work = Callable[[], object]


@dataclass(frozen=True)
class Case:
    """One epoch of training, or one prediction, with momentum 0.5 where the family has it."""

    family: str
    sizes: tuple[int, ...]
    """The layer widths; for a CNN, the image's side, then the maps of each 5×5 convolution and 2×2 mean."""
    samples: int
    """For the family ``"likelihood"``, the annealing steps of `batch` chains."""
    batch: int = 100
    dtype: str = "float32"
    predict: bool = False
    headline: bool = False
    variant: str = ""
    """``"softplus"`` units in a net, or ``"2×1 pooling"`` in a CNN."""

    def __str__(self) -> str:
        work = f"predict {self.samples}" if self.predict else f"train {self.samples}, batch {self.batch}"
        work = f"{self.samples} steps, {self.batch} chains" if self.family == "likelihood" else work
        notes = [f"{self.family} {'-'.join(map(str, self.sizes))}", work, "float64" * (self.dtype == "float64")]
        return ", ".join(filter(None, [*notes, self.variant]))

    @property
    def scale(self) -> tuple[int, int]:
        return (2, 1) if self.variant == "2×1 pooling" else (2, 2)

    @property
    def maps(self) -> list[tuple[int, int]]:
        """The height and width of a CNN's input, and of each stage's pooled maps."""
        sides = [(self.sizes[0], self.sizes[0])]
        for _ in self.sizes[1:]:
            sides.append(((sides[-1][0] - 4) // self.scale[0], (sides[-1][1] - 4) // self.scale[1]))
        return sides

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        shape = (self.sizes[0],) * (2 if self.family in ("cnn", "cae") else 1)
        x = rng.random((self.samples, *shape), self.dtype)
        if self.family == "dedis":
            return x, rng.standard_normal(x.shape, self.dtype)
        classes = self.sizes[-1] if self.family == "nn" else 10
        return x, np.eye(classes, dtype=self.dtype)[rng.integers(classes, size=self.samples)]

    @property
    def weights(self) -> list[int]:
        return [a * b for a, b in pairwise(self.sizes)] * (2 if self.family == "sae" else 1)

    @property
    def flops(self) -> int:
        """Of the matrix products that the algorithm cannot do without."""
        products = self.weights
        if self.family == "cnn":
            stages = zip(pairwise((1, *self.sizes[1:])), self.maps)
            products = [25 * before * maps * (height - 4) * (width - 4) for (before, maps), (height, width) in stages]
        if self.family == "cae":
            products = [25 * self.sizes[1] * (self.sizes[0] + extra) ** 2 for extra in (4, 0)]
        if self.family == "likelihood":
            return 6 * self.samples * self.batch * products[0]
        if self.predict:
            return 2 * self.samples * sum(products) // (2 if self.family == "sae" else 1)
        return (
            2 * self.samples * (5 * sum(products) if self.family in ("rbm", "dbn") else 3 * sum(products) - products[0])
        )


HEADLINES = [
    Case("dedis", (7900, 2250, 1125, 2250, 7900), 3000, headline=True),
    Case("nn", (784, 100, 10), 60_000, headline=True),
    Case("rbm", (784, 100), 60_000, headline=True),
    Case("sae", (784, 100), 60_000, headline=True),
    Case("cnn", (28, 6, 12), 60_000, 50, headline=True),
]
_ODD = [
    Case("nn", (331, 77, 53, 7), 0),
    Case("rbm", (331, 77), 0),
    Case("sae", (331, 77), 0),
    Case("cnn", (36, 5, 9), 0),
]
_LARGE = [
    Case("nn", (1203, 1501, 999, 13), 4000),
    Case("dbn", (1203, 1501, 499), 4000),
    Case("sae", (1203, 1501), 4000),
    Case("cnn", (44, 23, 41), 1000),
]
CASES = [
    *HEADLINES,
    *(replace(c, samples=n, batch=b) for c in _ODD for n, b in ((500, 1), (3000, 10), (10_000, 1000))),
    *(replace(c, samples=10_000, dtype="float64") for c in _ODD),
    *_LARGE,
    Case("nn", (784, 100, 10), 20_000, variant="softplus"),
    Case("cnn", (28, 6, 12), 10_000, 50, variant="2×1 pooling"),
    Case("cae", (28, 10), 5000, 20),
    Case("likelihood", (784, 100), 500, 256),
    *(replace(c, samples=n, predict=True, headline=False) for c in HEADLINES[1:] for n in (1, 10_000)),
    *(replace(c, samples=1000, predict=True, headline=False) for c in (HEADLINES[0], *_LARGE)),
]
