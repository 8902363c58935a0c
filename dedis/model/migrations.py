"""The formats of stored models, and the steps that bring an older one up to date."""

from typing import Any

import numpy as np

from ..scans.foreground import LARGEST_BRAIN
from ..scans.traits import Traits


def _widen_context(content: dict[str, Any]) -> None:
    """Format 2 has 30 more coarse features after each source's 92, and 12 at the end. They get no weight."""
    if content["method"] == "context":
        ends = [1 + 92 * (i + 1) for i in range(len(content["sources"]))]
        for nn in content["state"]["coarse"]:
            nn.W[0] = np.insert(nn.W[0], np.repeat(ends, 30).tolist() + [nn.W[0].shape[1]] * 12, 0, axis=1)
            nn.size[0] = nn.W[0].shape[1] - 1


def _describe_traits(content: dict[str, Any]) -> None:
    """Format 3 knows more of the training scans than their fluid. Their grey matter is taken to be typical."""
    profile, typical = content["profile"], {"t1": -0.18, "flair": 0.09, "t2": 0.28}
    profile["is_head"] = profile.pop("has_air") or bool(np.median(profile["litres"]) > LARGEST_BRAIN)
    greys = [typical.get(source, np.nan) for source in content["sources"]]
    profile["traits"] = [[list(Traits(*pair)) for pair in zip(fluids, greys)] for fluids in profile.pop("signatures")]
    profile["stated"] = [""] * len(greys)


def _keep_context_levels(content: dict[str, Any]) -> None:
    """Format 3 anchors intensities to tissue. Older nets know them from the mean, and have no error bars."""
    if content["method"] == "context":
        content["state"] |= {"anchored": False, "error_bars": None}


STEPS = [[_widen_context], [_describe_traits, _keep_context_levels]]
"""``STEPS[n - 1]`` change the content of a file of format n into that of the next."""
FORMAT = 1 + len(STEPS)
