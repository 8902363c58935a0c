"""Accuracy beside a random forest and a U-Net, on the folds and protocols of ``dedis evaluate``."""

import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.ensemble import RandomForestRegressor
from torch import nn

import dedis
from dedis.methods import Method, Settings
from dedis.methods.base import Estimate
from dedis.methods.context.cubes import Cubes, Example
from dedis.methods.context.features import Coarse, Fine
from dedis.runtime.checkpoint import Checkpoint
from dedis.scans.brain import Brain, Pair

from .synthesis import cohort_folder

CORE_SECONDS = 600
"""The U-Net's training: 5 minutes on 2 cores, counted so that other work on the machine takes none of it."""
_NEIGHBOURS = (-4, -2, -1, 0, 1, 2, 4)
_CROP, _BATCH = 128, 8


@dataclass
class Forest(Method):
    """30 trees on 100,000 rows of the coarse features of method `context`."""

    name = "random forest"
    learns = False

    forest: RandomForestRegressor

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: Settings, seed: int, checkpoint: Checkpoint) -> Method:
        rng, x, y = np.random.default_rng(seed), [], []
        for example in (Example.of(pair, 2.0) for pair in pairs):
            coarse, chosen = Coarse(example.cubes), rng.integers(example.known.sum(), size=100_000 // len(pairs))
            x.append(coarse.rows(np.flatnonzero(example.known)[chosen]))
            y.append(example.target[example.known][chosen])
        forest = RandomForestRegressor(30, min_samples_leaf=5, max_features=1 / 3, n_jobs=-1, random_state=seed)
        return cls(settings, forest.fit(np.concatenate(x), np.concatenate(y)))

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        coarse = Coarse(Cubes.of(brain, 2.0))
        estimate = np.zeros_like(coarse.cubes.share)
        estimate[coarse.mask] = self.forest.predict(coarse.rows(np.flatnonzero(coarse.mask)))
        return Estimate(Fine(brain, coarse, estimate).estimate)


def _block(inputs: int, outputs: int) -> nn.Module:
    def stage(width: int) -> list[nn.Module]:
        return [nn.Conv2d(width, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    return nn.Sequential(*stage(inputs), *stage(outputs))


class _Net(nn.Module):
    """Four levels. The first holds each 2×2 pixels as channels, which keeps full resolution affordable."""

    def __init__(self, widths: Sequence[int] = (32, 48, 96, 128)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_block, (4 * len(_NEIGHBOURS), *widths), widths))
        self.up = nn.ModuleList(_block(a + b, a) for a, b in zip(widths[-2::-1], widths[::-1]))
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            x, skips = nn.functional.pixel_unshuffle(x, 2).contiguous(memory_format=torch.channels_last), []
            for block in self.down:
                skips.append(x := block(nn.functional.max_pool2d(x, 2) if skips else x))
            for block, skip in zip(self.up, skips[-2::-1]):
                x = block(torch.cat([nn.functional.interpolate(x, scale_factor=2), skip], 1))
        return nn.functional.pixel_shuffle(self.head(x.float()), 2)[:, 0]


def _padded(a: np.ndarray) -> np.ndarray:
    return np.pad(a, [(4, 4), *((8, 8 + max(-n % 16, _CROP - n)) for n in a.shape[1:])])


def _input(brain: Brain) -> np.ndarray:
    source = brain.sources[0]
    return _padded((((source - 1) / source[brain.mask].std()).clip(-5, 5) + 4) * brain.mask / 2)


@dataclass
class UNet(Method):
    """2.5-D, on seven axial slices, with mirroring, intensity augmentation, AdamW and a one-cycle rate."""

    name = "U-Net"
    learns = False

    net: _Net
    losses: list[float]

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: Settings, seed: int, checkpoint: Checkpoint) -> Method:
        rng, net, losses = np.random.default_rng(seed), (torch.manual_seed(seed), _Net())[1], []
        subjects = [np.stack([_input(p.brain), _padded(3 * (p.target - 1)), _padded(p.covered)]) for p in pairs]
        slices = [(s, z) for s in subjects for z in np.flatnonzero(s[2].sum(axis=(1, 2)) > 300)]

        def crop() -> np.ndarray:
            subject, z = slices[rng.integers(len(slices))]
            y, x = (slice(at := rng.integers(n - _CROP + 1), at + _CROP) for n in subject.shape[2:])
            source = subject[0, np.add(z, _NEIGHBOURS), y, x]
            source = (source + (source > 0) * rng.normal(0, 0.05)) * rng.normal(1, 0.04)
            return np.concatenate([source, subject[1:, z, y, x]], dtype=np.float32)[..., :: rng.choice([-1, 1])]

        optimizer = torch.optim.AdamW(
            net.to(memory_format=torch.channels_last).parameters(), weight_decay=0.05, fused=True
        )
        start = time.process_time()
        while (done := (time.process_time() - start) / CORE_SECONDS) < 1:
            optimizer.param_groups[0]["lr"] = 3e-3 * min(0.04 + done / 0.05, (1 + np.cos(np.pi * done)) / 2)
            batch = torch.from_numpy(np.stack([crop() for _ in range(_BATCH)]))
            errors = nn.functional.huber_loss(net(batch[:, :-2]), batch[:, -2], reduction="none", delta=2)
            loss = (errors * batch[:, -1]).sum() / batch[:, -1].sum().clamp(min=1)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        steps = max(1, len(slices) // _BATCH)
        return cls(settings, net.eval(), [float(np.mean(losses[i : i + steps])) for i in range(0, len(losses), steps)])

    @torch.inference_mode()
    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        source, (depth, height, width) = torch.from_numpy(_input(brain)), brain.mask.shape
        stacks = (torch.arange(depth)[:, None] + 4 + torch.tensor(_NEIGHBOURS)).split(16)
        output = torch.cat([self.net(source[stack]) for stack in stacks])
        return Estimate(output[:, 8 : 8 + height, 8 : 8 + width].numpy() / 3 + 1)

    def curves(self) -> dict[str, list[float]]:
        return {"U-Net": self.losses}


def cross_validate(args: Namespace) -> None:
    methods = ["context", *(peer for peer in (Forest, UNet) if any(text in peer.name for text in args.only or [""]))]
    with cohort_folder(args) as cohort:
        print(dedis.evaluate(cohort, "t1", args.target, methods, only_folds=args.only_folds, output=args.output))
