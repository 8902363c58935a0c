"""The deep encoder-decoder image synthesizer of Sevetlidis, Giuffrida and Tsaftaris (2016)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

import dltoolbox as dl

from ..errors import InputError
from ..metrics import MIN_BRAIN, zscore_slices
from ..runtime.checkpoint import Checkpoint, State
from ..scans.brain import Brain, Pair
from ..scans.grid import PAPER_BOX, PAPER_PIXEL, average, restore, shape_of
from .base import Estimate, Method, Settings, common_box, require

_BLEND = 2.0  # Millimetres.
_HIDDEN = 2250 / 7900  # The paper's first hidden layer, as a share of its pixels.


@dataclass(frozen=True)
class DedisSettings(Settings):
    may_be_zero = ("margin", "rbm_epochs", "top_epochs", "sparsity")

    pixel: float = PAPER_PIXEL
    margin: float = 0.0
    rbm_epochs: int = 2
    rbm_rate: float = 0.002
    top_epochs: int = 4
    top_rate: float = 0.05
    epochs: int = 24
    rate: float = 0.005
    final_rate: float = 0.003
    sparsity: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.sparsity < 1, "sparsity", "a share below 1, such as 0.9")


def training_slices(
    pairs: Sequence[Pair], settings: DedisSettings, box: list[int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The source's and the target's axial slices in one box, followed by their left–right mirrors."""
    voxel, subjects = (None, settings.pixel, settings.pixel), []
    for pair in pairs:
        frame, mask = pair.brain.frame, pair.brain.mask
        tight, area = frame.grid(voxel), mask.sum(axis=(1, 2))
        kept = area * np.prod(frame.spacing[1:]) > MIN_BRAIN * np.prod(PAPER_BOX)
        kept &= pair.covered.sum(axis=(1, 2)) >= 0.9 * area
        volumes = [average(a, frame.native, tight) for a in (pair.brain.sources[0], pair.target)]
        subjects.append((frame, tight, kept, volumes))
    least, extra = np.divide(PAPER_BOX, settings.pixel), [settings.margin / settings.pixel] * 2
    box = box or common_box([shape_of(tight)[1:] for _, tight, _, _ in subjects], least.tolist(), extra)

    def stack(side: int) -> np.ndarray:
        slices = [average(v[side], g, frame.grid(voxel, (None, *box)))[kept] for frame, g, kept, v in subjects]
        return np.concatenate(slices + [part[..., ::-1] for part in slices])

    if not any(kept.any() for _, _, kept, _ in subjects):
        raise InputError("no axial slice has 3 cm² of brain that its target covers: use --method context")
    return stack(0), stack(1)


def _runs(epochs: int) -> list[dl.Opts]:
    """`epochs`, cut into runs between which a checkpoint can be saved."""
    size = max(4, epochs // 20)
    return [dl.Opts(min(size, epochs - done), evaluate=False) for done in range(0, epochs, size)]


def _steps(x: np.ndarray, y: np.ndarray, settings: DedisSettings) -> Iterator[Callable[..., None]]:
    """Pre-train a DBN on each contrast, unfold the two into one net, and fine-tune that.

    The data and the models stay on the device between the steps. A checkpoint restores the models on the host.
    """
    x, y = dl.to_device([x, y])
    data, hidden = {"source": x, "target": y}, max(2, round(_HIDDEN * x.shape[1]))
    scale = 2250 / hidden  # Rates are for the paper's size: the stable range shrinks as more units feed each pixel.

    def set_up(side: str, state: State, rng: np.random.Generator) -> None:
        sizes, opts = [hidden, hidden // 2], dl.Opts(alpha=settings.top_rate, momentum=0.5)
        dbn = dl.dbnsetup(sizes, data[side], opts, visible="gaussian", weight_std=0.01, rng=rng)
        dbn.rbm[0].alpha = settings.rbm_rate * scale
        state[side] = dl.to_device(dbn, np.float32)

    def pretrain(side: str, layer: int, opts: dl.Opts, state: State, rng: np.random.Generator) -> None:
        dbn, rbms = state[side], state[side].rbm
        below = dl.dbnfeatures(dl.DBN(dbn.sizes[:2], rbms[:1]), data[side]) if layer else data[side]
        with settings.blaming(("rbm_rate", "top_rate")[layer]):
            rbms[layer] = dl.rbmtrain(dl.to_device(rbms[layer]), below, opts, rng=rng)
        state.setdefault("losses", {}).setdefault(f"{side} RBM {layer + 1}", []).extend(rbms[layer].errors)

    def unfold(state: State, rng: np.random.Generator) -> None:
        nn = state["nn"] = dl.dbnunfoldpair(state.pop("source"), state.pop("target"))
        nn.momentum, nn.learningRate = 0.9, settings.rate * scale
        nn.scaling_learningRate = (settings.final_rate / settings.rate) ** (1 / max(1, settings.epochs - 1))

    @settings.blaming("rate", "final_rate")
    def tune(opts: dl.Opts, state: State, rng: np.random.Generator) -> None:
        state["nn"] = dl.nntrain(dl.to_device(state["nn"]), x, y, opts, rng=rng)
        epochs = state["nn"].history.L.reshape(opts.numepochs, -1).mean(axis=1)
        state.setdefault("losses", {}).setdefault("fine-tuning", []).extend(epochs.tolist())

    @settings.blaming("rate", "final_rate")
    def judge(state: State, rng: np.random.Generator) -> None:
        if (losses := state["losses"]["fine-tuning"])[-1] > 1.1 * losses[0]:
            raise dl.DivergenceError("fine-tuning saturated the hidden units")

    @settings.blaming("rate", "final_rate")
    def prune(state: State, rng: np.random.Generator) -> None:
        # As its weights thin out, the net bears a higher rate, and needs it. Without decay it then overfits.
        growth = max(0.1, 1 - settings.sparsity) ** -0.1
        nn = replace(state["nn"], scaling_learningRate=growth, weightPenaltyL2=0.03 / scale)
        nn = dl.nnsparsify(nn, x, y, dl.Opts(evaluate=False), sparsity=settings.sparsity, pretrain=False, rng=rng)
        state["nn"] = replace(nn, scaling_learningRate=0.7)

    for side in data:
        yield partial(set_up, side)
        for layer, epochs in enumerate((settings.rbm_epochs, settings.top_epochs)):
            yield from (partial(pretrain, side, layer, opts) for opts in _runs(epochs))
    yield unfold
    yield from (partial(tune, opts) for opts in _runs(settings.epochs))
    if settings.sparsity:
        yield prune
        yield from (partial(tune, opts) for opts in _runs(settings.epochs // 4))
    else:
        yield judge


@dataclass
class Dedis(Method):
    name = "dedis"
    presets = {  # noqa: RUF012
        "default": DedisSettings(),
        "paper": DedisSettings(
            rbm_epochs=200, rbm_rate=1e-3, top_epochs=200, top_rate=0.02, epochs=300, rate=1e-3, final_rate=1e-3
        ),
    }

    nn: dl.NN
    box: list[int]
    levels: np.ndarray
    """Takes a source slice's (mean, standard deviation) to the target slice's."""
    losses: dict[str, list[float]]

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: DedisSettings, seed: int, checkpoint: Checkpoint) -> Method:
        x, y = training_slices(pairs, settings)
        box = list(x.shape[1:])
        x, source_levels = zscore_slices(x)
        y, target_levels = zscore_slices(y)
        state = checkpoint.run(list(_steps(x, y, settings)), seed)
        levels = np.linalg.lstsq(source_levels, target_levels)[0]
        return cls(settings, dl.to_host(replace(state["nn"], vW=[])), box, levels, state["losses"])

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        pixel = self.settings.pixel
        grid = brain.frame.box((None, pixel, pixel), (None, *self.box), brain.name)
        x, source_levels = zscore_slices(average(brain.sources[0], brain.frame.native, grid))
        output = dl.nnoutput(self.nn, x).reshape(shape_of(grid))
        mean, std = np.hsplit(source_levels @ self.levels, 2)
        slices = (zscore_slices(output)[0] * std + mean).reshape(output.shape)
        # The net sees each slice alone, and its errors jump between them: unblended, they show as streaks.
        slices = ndimage.gaussian_filter1d(slices, _BLEND / brain.frame.spacing[0], axis=0, mode="nearest")
        return Estimate(restore(slices, grid, brain.mask, brain.frame.native), raw=(output, grid))

    def curves(self) -> dict[str, list[float]]:
        return self.losses

    def filters(self) -> list[np.ndarray]:
        return list(self.nn.W[0][:8, 1:].reshape(-1, *self.box))
