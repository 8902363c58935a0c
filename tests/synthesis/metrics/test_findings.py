from dataclasses import replace

import numpy as np
import pytest

from dedis import phantom
from dedis.metrics import brain_scores
from dedis.scans.brain import Brain, Pair
from dedis.scans.grid import Frame
from dedis.scans.prepare import prepare

FIRST, SECOND, THIRD = (np.s_[8:14, 8:14, x : x + 6] for x in (8, 20, 32))
VENTRICLE = np.s_[18:28, 18:28, 18:28]


def block(*spots, fluid=0.2):
    image = np.ones((46, 46, 46), np.float32)
    image[VENTRICLE] = fluid
    for spot in spots:
        image[spot] = 1.6
    return image / image.mean()


@pytest.fixture
def pair():
    mask, target = np.ones((46, 46, 46), bool), block(FIRST, SECOND)
    return Pair(Brain("block", [block(fluid=0.4)], mask, Frame.of(mask, np.ones(3))), target, mask, 1, target > 1.5)


@pytest.mark.parametrize(
    ("spots", "found", "invented", "dice"),
    [((FIRST, SECOND), 2, 0, 1), ((FIRST,), 1, 0, 0.5), ((FIRST, THIRD), 1, 1, 0.5), ((), 0, 0, 0)],
)
def test_lesions_are_counted_as_found_or_invented(pair, spots, found, invented, dice):
    scores = brain_scores(300 * block(*spots), pair)
    assert [scores[name] for name in ("true spots", "spots found", "spots invented")] == [2, found, invented]
    assert (scores["lesion Dice"], scores["true Dice"]) == pytest.approx((dice, 1), abs=0.01)


def test_spots_need_no_labels_and_a_speck_is_none(pair):
    scores = brain_scores(block(FIRST, np.s_[35, 35, 35]), replace(pair, lesion=None))
    assert (scores["spots found"], scores["spots invented"]) == (1, 0) and "lesion Dice" not in scores


@pytest.mark.parametrize("level", [0.2, 2.5])
def test_filled_ventricles_show_whether_fluid_is_dark_or_bright(pair, level):
    scores = brain_scores(block(fluid=0.9), replace(pair, target=block(FIRST, fluid=level)))
    assert (scores["fluid"], scores["true fluid"]) == pytest.approx((0.9, level), rel=0.08)


def test_a_head_has_spots_below_its_scalp_and_no_fluid_score():
    head = phantom.simulate(3, 4, head=True)
    pair = prepare(head["t1"], head["flair"]).pair()
    scores = brain_scores(pair.target, pair)
    assert scores["spots found"] == scores["true spots"] > 0 and "fluid" not in scores


def test_a_single_slice_has_no_depth_to_score(pair):
    pair.covered = pair.covered & (np.arange(46) == 10)[:, None, None]
    assert not {"fluid", "true spots"} & brain_scores(block(), pair).keys()
