"""Training the nets of method `context`, so that they learn from everyone, yet error bars rest on strangers.

The people are dealt into two halves. A scout net learns from each, and its errors on the other half are errors on
strangers. A spread net learns where those are large. Both scouts then go on to learn from everyone, and become the
coarse nets. The review, fine and interval nets see each subject through a scout and a spread net that never saw it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import TypeVar

import numpy as np

import dltoolbox as dl

from ...runtime.checkpoint import State
from ...scans.brain import Pair
from .cubes import Example
from .features import Coarse, Fine
from .intervals import fit_error_bars
from .nets import apply, new_net, outputs_for, sample, trained
from .review import Review
from .settings import ContextSettings
from .variants import Variants, pick

R = TypeVar("R")
_MEMORY = 1.0e9  # Bytes of training rows, at most.
_ROWS = 7000  # From one variant, unless that would make too few or too many of them:
_VARIANTS_IN_ALL, _VARIANTS_OF_ONE = 48, 24
_SCOUT_ROWS = 400_000  # With less training a scout would be far worse than the finished nets, and the intervals wide.
_FINE_SUBJECTS = 8, 20  # The fewest and the most, with one for every so many coarse rows:
_FINE_ROWS = 90_000
_REVIEW_ROWS = 20_000  # From one subject.


def halves(people: Sequence[str], rng: np.random.Generator) -> list[list[int]]:
    """The subjects' indices in two groups of about one size, which share no person. One person makes one group."""
    groups: list[list[int]] = [[], []]
    for person in rng.permutation(sorted(set(people))):
        min(groups, key=len).extend(i for i, name in enumerate(people) if name == person)
    return [group for group in groups if group]


@dataclass
class Training:
    """Its two steps fill a checkpoint's state with the fields of a `Context`."""

    pairs: Sequence[Pair]
    people: Sequence[str]
    settings: ContextSettings

    def _coarse_rows(self, order: list[int], rng: np.random.Generator) -> tuple[dl.Array, np.ndarray]:
        """(subjects, rows, columns) on the device, and their targets: as many from each subject."""
        columns = Coarse.columns(len(self.pairs[0].brain.sources))
        each = min(self.settings.samples, _MEMORY / 4 / columns) / len(order)
        wanted = min(max(each / _ROWS, _VARIANTS_IN_ALL / len(order)), _VARIANTS_OF_ONE)
        copies = 2 * max(1, round(wanted / 2))
        y = np.empty((len(order), copies, max(1, int(each / copies))), np.float32)
        x = dl.get_backend().xp.empty((*y.shape, columns), np.float32)

        def draw(place: int, rng: np.random.Generator) -> None:
            _draw_variants(Example.of(self.pairs[order[place]], self.settings.voxel), x[place], y[place], rng)

        _map_visits(draw, range(len(order)), rng)
        return x.reshape(len(order), -1, columns), y.reshape(len(order), -1)

    def coarse(self, state: State, rng: np.random.Generator) -> None:
        """The coarse nets, and from two people up the scouts and the spread nets, one for each half."""
        settings, groups = self.settings, halves(self.people, rng)
        x, y = self._coarse_rows([i for group in groups for i in group], rng)
        cut, x, y = len(groups[0]) * y.shape[1], x.reshape(y.size, -1), y.ravel()
        sizes = [x.shape[1], *(max(1, settings.width // share) for share in (1, 2, 5))]
        nets = [new_net(sizes, settings.rate, rng) for _ in range(2)]
        if len(groups) == 2:
            parts = [(x[:cut], y[:cut]), (x[cut:], y[cut:])]
            epochs = max(settings.epochs, min(4, round(_SCOUT_ROWS / cut)))
            nets = state["scouts"] = _side_by_side(partial(trained, epochs=epochs), nets, parts, rng)
            state["spread"] = _side_by_side(partial(_learn_from_errors, settings.rate), nets[::-1], parts, rng)
        state["coarse"] = _side_by_side(partial(trained, epochs=settings.epochs), nets, [(x, y)] * 2, rng)
        count = np.clip(round(len(y) / _FINE_ROWS), *_FINE_SUBJECTS)
        each = max(count // len(groups), count - min(map(len, groups)))  # One half makes up for the other.
        state["groups"] = [group[:each] for group in groups]  # Those that the next step reads.

    def fine(self, state: State, rng: np.random.Generator) -> None:
        """The fine net, and the error bars. It learns only detail, which suits the coarse nets and scouts alike."""
        settings, groups = self.settings, state.pop("groups")
        scouts, spread = state.pop("scouts", None), state.pop("spread", None)
        chosen = [i for group in groups for i in group]
        each = max(1, settings.samples // 2 // len(chosen))

        def draw(i: int, rng: np.random.Generator) -> list[dl.Array]:
            other = int(i in groups[0])
            teams = [[scouts[other]], [spread[other]]] if scouts else [state["coarse"]]
            return _draw_fine(self.pairs[i], teams, settings.voxel, each, rng)

        rows, *host_arrays = zip(*_map_visits(draw, chosen, rng))
        x = dl.get_backend().xp.concatenate(rows)
        bright, excess, detail, errors, *spreads = map(np.concatenate, host_arrays)
        nn = new_net([x.shape[1], 23], settings.rate, rng)
        # If the cohort has no detail to learn from, that of finer scans must have no effect.
        nn.W[0][:, -Fine.sources_in(x.shape[1]) :] = 0
        state["fine"] = nn = trained(nn, x, detail, 2, rng)
        if scouts:
            errors -= outputs_for(nn, x)
            state["error_bars"] = fit_error_bars(spread, x, spreads[0], abs(errors), settings.rate, rng)
        if scouts and len(bright):
            state["review"] = trained(new_net([bright.shape[1], 24, 12], settings.rate, rng), bright, excess, 1, rng)


def _map_visits(
    draw: Callable[[int, np.random.Generator], R], subjects: Sequence[int], rng: np.random.Generator
) -> list[R]:
    """`draw` for each of the `subjects`, on every core of the host, where scans are read and altered."""
    backend_name = dl.get_backend().name

    def draw_on_backend(job: tuple[int, np.random.Generator]) -> R:
        with dl.use_backend(backend_name):
            return draw(*job)

    with dl.use_backend("numpy") as host, host.parallel():
        return host.map(draw_on_backend, zip(subjects, rng.spawn(len(subjects))))


def _side_by_side(
    fit: Callable[..., dl.NN], nets: list[dl.NN], data: list[tuple[dl.Array, np.ndarray]], rng: np.random.Generator
) -> list[dl.NN]:
    """Nets this small gain more from a core each than from sharing their batches."""
    backend, streams = dl.get_backend(), rng.spawn(len(nets))
    with backend.parallel():
        return backend.map(lambda i: fit(nets[i], *data[i], rng=streams[i]), range(len(nets)))


def _learn_from_errors(rate: float, stranger: dl.NN, x: dl.Array, y: np.ndarray, rng: np.random.Generator) -> dl.NN:
    """A net that predicts the size of the `stranger`'s errors."""
    return trained(new_net([x.shape[1], 32, 16], rate, rng), x, abs(outputs_for(stranger, x) - y), 1, rng)


def _draw_variants(subject: Example, x: dl.Array, y: np.ndarray, rng: np.random.Generator) -> None:
    """Fill each of `x` and `y` from another variant. Every other one is mirrored."""
    variants = Variants(subject)
    for rows, targets, mirrored in zip(x, y, cycle((False, True))):
        example, odds = variants.make(mirrored, rng)
        chosen = pick(np.cumsum(odds[example.known], dtype=np.float64), len(rows), rng)
        sample(Coarse(example.cubes), example.known, chosen, rows)
        targets[:] = example.target[example.known][chosen] - 1


def _draw_fine(
    pair: Pair, teams: list[list[dl.NN]], voxel: float, count: int, rng: np.random.Generator
) -> list[dl.Array]:
    """Fine rows on the device; then rows for the review of the first team's estimate, and their targets.

    Then at each fine row the target's detail, that team's error, and the other teams' outputs.
    """
    example = Example.of(pair, voxel)
    coarse = Coarse(example.cubes)
    estimate, *others = apply(teams, coarse)
    fine = Fine(pair.brain, coarse, estimate + 1)
    smooth = fine.enlarged(np.where(example.known, example.target, estimate + 1))
    error = pair.target - fine.estimate / max(float(fine.estimate[pair.covered].mean()), 0.1)
    chosen = np.sort(rng.integers(np.count_nonzero(pair.covered), size=count))
    x = dl.get_backend().xp.empty((count, Fine.columns(len(pair.brain.sources))), np.float32)
    sample(fine, pair.covered, chosen, x)
    at_rows = [a[pair.covered][chosen] for a in (pair.target - smooth, error, *map(fine.enlarged, others))]
    return [x, *Review(example.cubes, estimate + 1).sample(example, min(count, _REVIEW_ROWS), rng), *at_rows]
