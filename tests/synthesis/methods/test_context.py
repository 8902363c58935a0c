from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from small import OPTIONS, VOXEL, error, like, voxels

import dedis
import dltoolbox as dl
from dedis import phantom
from dedis.methods.context import Context, ContextSettings
from dedis.methods.context.cubes import Cubes, Example
from dedis.methods.context.features import Coarse, Fine
from dedis.methods.context.levels import tissue_levels
from dedis.methods.context.nets import new_net, trained
from dedis.methods.context.review import Review
from dedis.methods.context.stencil import Stencil
from dedis.methods.context.training import halves
from dedis.methods.context.variants import Lesions
from dedis.metrics import brain_scores
from dedis.runtime.checkpoint import Checkpoint
from dedis.scans.prepare import prepare


def pair_of(subject, *contrasts):
    return prepare(*(subject[contrast] for contrast in contrasts or ("t1", "flair"))).pair()


def fitted(pairs):
    return Context.fit(pairs, ContextSettings(**OPTIONS["context"]), 0, Checkpoint())


def ball(shape, centre, radii):
    return sum(((i - c) / r) ** 2 for i, c, r in zip(np.indices(shape), centre, radii)) < 1


def test_context_is_the_best(models, unseen):
    assert error(models["context"], unseen) < 0.7 * min(error(models[name], unseen) for name in ("dedis", "mp"))


def test_a_second_source_shows_what_the_first_hides(unseen, tmp_path):
    def without_lesions(subject):
        t1, lesion = voxels(subject["t1"]), voxels(subject["seg"]) > 0
        return like(subject["t1"], np.where(lesion, np.quantile(t1[t1 > 0], 0.7), t1))

    for seed in range(4):
        subject = phantom.simulate(seed, VOXEL)
        for contrast, image in (subject | {"t1": without_lesions(subject)}).items():
            image.to_filename(tmp_path / f"s{seed}_{contrast}.nii")
    one = dedis.train(tmp_path, "t1", "flair", options=OPTIONS["context"])
    both = dedis.train(tmp_path, ["t1", "t2"], "flair", options=OPTIONS["context"])
    hidden = without_lesions(unseen)
    assert error(both, unseen, hidden, unseen["t2"]) < 0.7 * error(one, unseen, hidden)


def test_a_stencil_reads_zeros_beyond_each_border(backend, rng):
    volumes, offsets = rng.random((2, 3, 4, 5), np.float32), rng.integers(-6, 7, (2, 200, 3))
    stencil, padded = Stencil(list(zip(volumes, offsets))), np.pad(volumes, [(0, 0), *[(6, 6)] * 3])
    expected = [a[z : z + 3, y : y + 4, x : x + 5].ravel() for a, at in zip(padded, offsets + 6) for z, y, x in at]
    np.testing.assert_array_equal(dl.to_host(stencil.read(stencil.unravel_indices(np.arange(60)))), expected)


@pytest.mark.parametrize("contrasts", [("t1", "flair"), ("t1", "t2", "flair")])
def test_the_columns_are_counted_right(unseen, contrasts):
    brain = pair_of(unseen, *contrasts).brain
    coarse = Coarse(Cubes.of(brain, VOXEL))
    for features in (coarse, Fine(brain, coarse, coarse.cubes.share)):
        assert features.rows(np.flatnonzero(features.mask)).shape[1] == features.columns(len(brain.sources))


@pytest.mark.parametrize("fluid", [0.35, 2.4])
def test_levels_stay_put_when_there_is_more_fluid(rng, fluid):
    tissue = np.concatenate([rng.normal(1.1, 0.05, 5000), rng.normal(0.85, 0.05, 4000)])
    usual, wide = (np.concatenate([tissue, rng.normal(fluid, 0.03, count)]) for count in (300, 1500))
    assert tissue_levels(wide) == pytest.approx(tissue_levels(usual), rel=0.05)
    assert wide.std() > 1.4 * usual.std()


def test_wide_ventricles_are_not_filled_in(models, unseen):
    pair = pair_of(unseen)
    t1, centre = pair.brain.sources[0], np.divide(pair.brain.frame.centre, VOXEL)
    ventricles = ball(t1.shape, np.add(centre, [1, 0, 0]), (4.5, 9, 6))
    fluid = ventricles & (pair.target <= np.quantile(pair.target[ventricles], 0.02))
    t1 = np.where(ventricles, np.median(t1[fluid]), t1)
    image = models["context"].method.predict(replace(pair.brain, sources=[t1 / t1[pair.brain.mask].mean()])).values
    assert np.median(image[ventricles]) < np.median(pair.target[fluid]) + 0.25
    assert image[ventricles].max() < 0.8 * np.median(image[pair.brain.mask])  # Nor is their middle.


def test_pasting_keeps_a_lesion_smaller_than_those_of_the_training(cohort, unseen, monkeypatch):
    pair, lesion = pair_of(unseen, "t1", "t2", "flair"), prepare(unseen["t1"], labels=unseen["seg"]).pair([0], 0).lesion
    white = (pair.brain.sources[0] > np.median(pair.brain.sources[0][pair.covered])) & ~lesion
    depth = ndimage.distance_transform_edt(white)
    spot = ball(lesion.shape, np.unravel_index(depth.argmax(), depth.shape), [1.5] * 3)
    sources = [np.where(spot, np.median(source[lesion]), source) for source in pair.brain.sources]

    def kept():
        method = dedis.train(cohort, ["t1", "t2"], "flair", options=OPTIONS["context"]).method
        before, after = (method.predict(replace(pair.brain, sources=s)).values for s in (pair.brain.sources, sources))
        return (after - before)[spot].mean() / (np.median(pair.target[lesion]) - pair.target[spot].mean())

    pasted = kept()
    monkeypatch.setattr(Lesions, "add", lambda *arguments: None)
    assert pasted > kept() + 0.3


def test_intervals_cover_strangers_and_are_widest_where_the_errors_are(models):
    scores = []
    for pair in (pair_of(phantom.simulate(seed, VOXEL)) for seed in range(90, 102)):
        values, half_width, _ = models["context"].method.predict(pair.brain, uncertainty=True)
        assert half_width[pair.brain.mask].min() > 0 and not half_width[~pair.brain.mask].any()
        scores.append(brain_scores(values, pair, half_width))
    assert 0.85 < np.mean([score["coverage"] for score in scores]) < 0.97
    assert np.mean([score["widest tenth"] for score in scores]) > 0.28


def test_error_bars_change_no_image_and_are_stored(backend, models, model_file, unseen):
    brain = pair_of(unseen).brain
    plain, barred = (models["context"].method.predict(brain, uncertainty) for uncertainty in (False, True))
    assert plain.half_width is None
    np.testing.assert_allclose(plain.values, barred.values, atol=1e-5)
    np.testing.assert_array_equal(dedis.load(model_file).method.predict(brain, True).half_width, barred.half_width)


def test_one_person_gives_images_but_no_error_bars(unseen):
    method = fitted([replace(pair_of(phantom.simulate(seed, VOXEL)), person="one") for seed in range(2)])
    estimate = method.predict((pair := pair_of(unseen)).brain, uncertainty=True)
    assert not method.has_error_bars and estimate.half_width is None
    assert brain_scores(estimate.values, pair)["NCC"] > 0.8


@pytest.mark.parametrize("islands_are_real", [False, True])
def test_the_review_dims_the_kind_of_spot_that_was_false_in_strangers(unseen, rng, islands_are_real):
    cubes = Cubes.of(pair_of(unseen).brain, VOXEL)
    inside, deep = cubes.share > 0, np.argwhere(cubes.deep(16))

    def scene():
        large = ball(inside.shape, rng.choice(deep), [5] * 3) & inside
        islands = np.any([ball(inside.shape, at, [1.2] * 3) for at in rng.choice(deep, 12)], axis=0)
        islands &= ~ndimage.binary_dilation(large, iterations=2)
        estimate = (1 + 0.6 * (large | islands)).astype(np.float32)
        return large, islands, estimate, 1 + 0.6 * (large | islands & islands_are_real)

    drawn = []
    for *_, estimate, truth in (scene() for _ in range(20)):
        review = Review(cubes, estimate)
        drawn.append(review.sample(Example(cubes, truth / review.mean, inside), 2000, rng))
    nn = trained(new_net([review.rows.shape[1], 24, 12], 0.006, rng), *map(np.concatenate, zip(*drawn)), 1, rng)
    large, islands, estimate, _ = scene()
    change = Review(cubes, estimate).by(nn) - estimate
    assert change[islands].mean() == pytest.approx(0 if islands_are_real else -0.3, abs=0.05)
    assert abs(change[large].mean()) < 0.02 and not change[~large & ~islands].any()


def test_an_estimate_with_nothing_bright_passes_the_review(models, unseen, rng):
    example = Example.of(pair_of(unseen), VOXEL)
    review = Review(example.cubes, np.zeros_like(example.cubes.share))
    assert not review.by(models["context"].method.review).any()
    assert [len(a) for a in review.sample(example, 10, rng)] == [0, 0]


def test_no_person_is_in_both_halves(rng):
    people = ["a", "b", "a", "c", "d", "a", "d", "e"]
    first, second = halves(people, rng)
    assert sorted(first + second) == list(range(8)) and min(len(first), len(second)) >= 2
    assert not {people[i] for i in first} & {people[i] for i in second}


@pytest.mark.parametrize("contrasts", [("t2", "t1"), ("flair", "t2"), ("t1", "dwi")])
def test_two_whole_heads_teach_any_contrast(contrasts):
    *known, new = (replace(pair_of(phantom.simulate(i, VOXEL, True), *contrasts), person=str(i)) for i in range(3))
    assert brain_scores(fitted(known).predict(new.brain).values, new)["NCC"] > 0.9


@pytest.mark.parametrize("voxel", [16, 200])
def test_cubes_too_large_to_show_any_anatomy_still_train(cohort, unseen, voxel):
    model = dedis.train(cohort, "t1", "flair", options={"voxel": voxel, "samples": 2000, "width": 48})
    assert all(np.isfinite(voxels(image)).all() for image in model.synthesize(unseen["t1"], uncertainty=True))
