from dataclasses import replace

import numpy as np
import pytest
from small import OPTIONS, assert_learned, error, voxels

import dedis
import dltoolbox as dl
from dedis.methods.baselines import MeanTarget
from dedis.runtime import checkpoint
from dedis.scans.prepare import prepare


def test_an_output_lies_on_the_source_at_the_targets_scale(model, unseen):
    image, inside = model.synthesize(unseen["t1"]), voxels(unseen["mask"]) > 0
    data = voxels(image)
    assert (data.dtype, data.shape) == (np.float32, inside.shape)
    np.testing.assert_array_equal(image.affine, unseen["t1"].affine)
    assert not data[~inside].any() and data.min() == 0
    assert data[inside].mean() == pytest.approx(np.median(model.profile.scales), rel=1e-4)
    assert b"not for diagnosis" in image.header["descrip"].item()


def test_each_method_learns(model, unseen):
    assert_learned(model, unseen["t1"], unseen["flair"])


def test_a_saved_model_gives_the_same_image(model, unseen, tmp_path):
    model.save(tmp_path / "m.h5")
    images = (m.synthesize(unseen["t1"]) for m in (model, dedis.load(tmp_path / "m.h5")))
    np.testing.assert_array_equal(*map(voxels, images))


@pytest.mark.parametrize("method", OPTIONS)
def test_each_backend_trains_and_synthesizes(backend, method, models, cohort, unseen):
    trained = dedis.train(cohort, "t1", "flair", method, options=OPTIONS[method])
    with dl.use_backend("numpy"):
        expected, trained_on_numpy = error(models[method], unseen), error(trained, unseen)
    assert error(trained, unseen) == pytest.approx(trained_on_numpy, rel=1e-3)
    assert_learned(trained, unseen["t1"], unseen["flair"])
    if backend.name == "numpy":
        np.testing.assert_array_equal(*(voxels(m.synthesize(unseen["t1"])) for m in (trained, models[method])))
    assert error(trained, unseen) == pytest.approx(expected, rel=0.25)  # A GPU's random draws differ.


@pytest.mark.parametrize(("method", "trainings"), [("context", 9), ("dedis", 8)])
def test_a_killed_training_resumes_to_the_same_model(method, trainings, models, cohort, unseen, tmp_path, monkeypatch):
    calls, nntrain = [], dl.nntrain

    def killed_once(*args, **options):
        calls.append(1)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return nntrain(*args, **options)

    def train(seed=0):
        return dedis.train(cohort, "t1", "flair", method, options=OPTIONS[method], seed=seed, output=tmp_path / "m.h5")

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(dl, "nntrain", killed_once)
    with pytest.raises(KeyboardInterrupt):
        train()
    with pytest.raises(dedis.InputError, match="other scans or settings"):
        train(seed=1)
    resumed = train()
    assert len(calls) == trainings + 1
    assert [path.name for path in tmp_path.iterdir()] == ["m.h5"]
    assert resumed.profile == models[method].profile
    np.testing.assert_array_equal(*(voxels(m.synthesize(unseen["t1"])) for m in (resumed, models[method])))


def test_the_mean_image_does_not_pass_for_learning(models, cohort, unseen):
    pairs = [prepare(subject.file("t1"), subject.file("flair")).pair() for subject in dedis.find_subjects(cohort)]
    mean = replace(models["dedis"], method=MeanTarget.fit(pairs, None, 0, None))
    mean.method.name = "dedis"
    with pytest.raises(AssertionError):
        assert_learned(mean, unseen["t1"], unseen["flair"])
