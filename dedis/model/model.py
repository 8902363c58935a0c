"""A trained model: what it takes and refuses, and its file."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

import dltoolbox

from ..errors import InputError
from ..methods import METHODS, Method
from ..runtime.checkpoint import read_stored
from ..scans import volume
from ..scans.brain import Brain
from ..scans.prepare import Preparation, Visit
from ..scans.volume import ERROR_BARS, Image, PathLike, Scan
from .migrations import FORMAT, STEPS
from .profile import ADVICE, Profile
from .task import Task

log = logging.getLogger("dedis")


class Synthesis(NamedTuple):
    """What a model made of a visit."""

    visit: Visit
    target: str
    values: np.ndarray
    """Within the visit's crop."""
    half_width: np.ndarray | None
    foreign: list[str]
    """The sources whose scans are unlike those of the training."""

    @property
    def _note(self) -> str:
        return ", foreign" * bool(self.foreign)

    @property
    def image(self) -> Image:
        return self.visit.image(self.values, self.target, self._note)

    @property
    def uncertainty(self) -> Image:
        assert self.half_width is not None
        return self.visit.image(self.half_width, self.target, ERROR_BARS + self._note)


@dataclass(repr=False)
class Model:
    """Makes the contrast `target` from the contrasts `sources`."""

    method: Method
    sources: list[str]
    target: str
    profile: Profile

    def __repr__(self) -> str:
        task, visits = Task(self.sources, self.target), len(self.profile.scales)
        return f"<dedis model: {task} by {self.method.name}, from {visits} visits>"

    def synthesize(
        self, *scans: Scan, mask: Scan | None = None, any_contrast: bool = False, uncertainty: bool = False
    ) -> Any:
        """The target on the first scan's grid, from a path or a nibabel image for each of `sources`.

        `mask` says where the brain is. `any_contrast` takes scans that look unlike those of the training. With
        `uncertainty` the result is two images: the target, and the half-width of each voxel's 90 % interval.
        """
        if isinstance(uncertainty, str | os.PathLike):
            raise InputError("uncertainty is no path here: give True, and save the second image that is returned")
        if len(scans) == 1 and isinstance(scans[0], list | tuple):
            scans = tuple(scans[0])
        made = self.run(scans, mask, any_contrast, uncertainty)
        if made.foreign:
            log.warning("the %s scan is unlike those of the training. %s", " and ".join(made.foreign), ADVICE)
        return (made.image, made.uncertainty) if uncertainty else made.image

    def require_error_bars(self) -> None:
        if not self.method.has_error_bars:
            raise InputError(
                "this model was stored without error bars: train it with method context, on two or more people"
            )

    def run(
        self,
        scans: Sequence[Scan],
        mask: Scan | None = None,
        any_contrast: bool = False,
        uncertainty: bool = False,
        others: Sequence[Scan] = (),
    ) -> Synthesis:
        """Read, register, check and predict. The mask may lie on the grid of one of the visit's `others`."""
        if len(scans) != len(self.sources):
            given = f"{len(scans)} scan{'s' * (len(scans) != 1)}"
            raise InputError(f"got {given}: give this model {' then '.join(self.sources)}")
        if uncertainty:
            self.require_error_bars()
        if not any_contrast:
            self.profile.check_names(scans, self.sources)
        visit = Preparation(scans, mask, others=others).visit()
        return self.apply(visit, range(len(scans)), any_contrast, uncertainty)

    def admit(self, visit: Visit, sources: Sequence[int], any_contrast: bool) -> tuple[Brain, list[str]]:
        """The brain that these of a visit's scans give, and the contrasts that are foreign; or a refusal."""
        self.profile.check_extent(brain := visit.brain(sources))
        return brain, self.profile.compare(brain, [visit.scans[i].name for i in sources], self.sources, any_contrast)

    def apply(self, visit: Visit, sources: Sequence[int], any_contrast: bool, uncertainty: bool) -> Synthesis:
        """`run` for those of a prepared visit's scans that are the `sources`."""
        brain, foreign = self.admit(visit, sources, any_contrast)
        values, half_width, _ = self.profile.finish(self.method.predict(brain, uncertainty), brain)
        return Synthesis(visit, self.target, values, half_width, foreign)

    def save(self, path: PathLike) -> None:
        """Write one HDF5 file, replacing `path` atomically."""
        state = vars(self.method) | {"settings": asdict(self.method.settings)}
        content = {"dedis": FORMAT, "method": self.method.name, "state": state, "profile": asdict(self.profile)}
        dltoolbox.save(content | {"sources": self.sources, "target": self.target}, path)


def load(path: PathLike) -> Model:
    """Read what `Model.save` or ``dedis train`` wrote."""
    if str(path).endswith(volume.SUFFIXES):
        raise InputError(f"{path} is a scan: give the model first, and the scans after it")
    content, found = read_stored(path, "dedis", FORMAT, "dedis train")
    try:
        for step in chain(*STEPS[found - 1 :]):
            step(content)
        kind, state = METHODS[content["method"]], content["state"]
        method = kind(**state | {"settings": kind.presets["default"].with_options(state["settings"])})
        return Model(method, content["sources"], content["target"], Profile(**content["profile"]))
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or is from a newer release: upgrade, or train it again") from error
