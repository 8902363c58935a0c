import numpy as np
import pytest
from scipy import ndimage
from small import VOXEL

from dedis import phantom
from dedis.methods.context.cubes import Example
from dedis.methods.context.tissues import Tissues
from dedis.methods.context.variants import Atrophy, Lesions, Variants, pick
from dedis.scans.grid import average
from dedis.scans.prepare import prepare


def example_of(subject, *contrasts):
    """With the cubes of its lesions."""
    pair = prepare(*(subject[contrast] for contrast in contrasts), labels=subject["seg"]).pair()
    example = Example.of(pair, VOXEL)
    return example, average(pair.lesion, pair.brain.frame.native, example.cubes.grid) > 0.5


@pytest.mark.parametrize("head", [False, True])
@pytest.mark.parametrize("contrasts", [("t1", "flair"), ("t1", "t2"), ("t2", "t1"), ("t1", "t2", "flair")])
def test_lesions_and_ventricles_are_found_without_labels(head, contrasts):
    example, lesion = example_of(phantom.simulate(1, VOXEL, head), *contrasts)
    tissues = Tissues(example)
    assert lesion[tissues.abnormality > 0.7].mean() > 0.7
    assert lesion[tissues.white_matter()].mean() < 0.02
    assert tissues.has_dark_fluid == (contrasts[-1] != "t2")
    assert (tissues.fluid[tissues.from_ventricles < 2] > 0.5).mean() > 0.5


def test_lesions_are_pasted_in_all_contrasts_at_once(unseen, rng):
    example, lesion = example_of(unseen, "t1", "flair")
    volumes = np.stack([example.target, 2 - example.target, lesion], dtype=np.float32)
    copies, lesions = volumes.copy(), Lesions(Tissues(example), volumes)
    for _ in range(3):
        lesions.add(copies, rng)
    np.testing.assert_allclose(copies[0] + copies[1], 2, atol=1e-5)
    assert ndimage.label(copies[2] > 0.5)[1] > ndimage.label(lesion)[1] + 3
    np.testing.assert_array_equal(*(a[:, ~example.cubes.deep(4)] for a in (copies, volumes)))


def test_atrophy_widens_the_ventricles_and_leaves_the_surface(unseen):
    tissues = Tissues(example := example_of(unseen, "t1", "flair")[0])
    copies = np.stack([tissues.from_ventricles < 2, example.cubes.share], dtype=np.float32)
    Atrophy(tissues).add(copies, 8)
    assert copies[0].sum() > 2 * np.sum(tissues.from_ventricles < 2)
    np.testing.assert_allclose(copies[1], example.cubes.share, atol=1e-3)


def test_a_mirrored_copy_is_the_mirror_image(unseen):
    variants = Variants(example_of(unseen, "t1", "flair")[0])
    (plain, odds), (mirrored, its_odds) = (variants.make(side, np.random.default_rng(1)) for side in (False, True))
    for a, b in [(plain.target, mirrored.target), (*plain.cubes.sources, *mirrored.cubes.sources), (odds, its_odds)]:
        np.testing.assert_array_equal(a[..., ::-1], b)
    midline = ndimage.center_of_mass(mirrored.cubes.share)[2]  # Along the other axes a copy's centre is shifted.
    assert mirrored.cubes.centre == pytest.approx([*plain.cubes.centre[:2], midline], abs=0.05)


def test_picks_follow_their_odds(rng):
    assert np.bincount(pick(np.cumsum([1, 0, 3]), 8000, rng)) == pytest.approx([2000, 0, 6000], abs=120)
