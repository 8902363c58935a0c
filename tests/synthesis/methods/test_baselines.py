import numpy as np
import pytest

from dedis.methods.baselines import Lookup, MeanTarget, SourceCopied
from dedis.scans.brain import Brain, Pair
from dedis.scans.grid import Frame

MASK = np.ones((8, 12, 12), bool)


def pair(source, target, covered=MASK):
    brain = Brain("", [np.float32(source * MASK)], MASK, Frame.of(MASK, np.array([1.0, 2.0, 2.0])))
    return Pair(brain, np.float32(target * covered), covered, 1.0)


def predicted(kind, pairs, source):
    return kind.fit(pairs, None, 0, None).predict(pair(source, 1).brain).values


def test_the_source_is_copied(rng):
    source = rng.random(MASK.shape, np.float32)
    np.testing.assert_array_equal(predicted(SourceCopied, [], source), source)


def test_the_mean_target_counts_only_what_was_covered(rng):
    a, b = 1 + rng.random((2, *MASK.shape))
    top = MASK & (np.arange(8) > 3)[:, None, None]
    mean = predicted(MeanTarget, [pair(1, a), pair(1, b, top)], 7)
    np.testing.assert_allclose(mean, np.where(top, (a + b) / 2, a), atol=2e-3)


def test_the_lookup_learns_a_function_of_intensity(rng):
    known, new = rng.uniform(0.2, 2, (2, *MASK.shape))
    assert predicted(Lookup, [pair(known, (known - 1) ** 2)], new) == pytest.approx((new - 1) ** 2, abs=0.04)
