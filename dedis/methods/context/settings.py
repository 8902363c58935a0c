"""The options of method `context`."""

from dataclasses import dataclass

from ..base import Settings, require


@dataclass(frozen=True)
class ContextSettings(Settings):
    voxel: float = 2.0
    samples: int = 1_800_000
    epochs: int = 1
    width: int = 128
    rate: float = 0.006

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.rate < 1, "rate", "far below 1, as it is AdamW's")
