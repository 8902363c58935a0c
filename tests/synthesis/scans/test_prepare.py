from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.processing import resample_from_to
from scipy.spatial.transform import Rotation
from small import OPTIONS, VOXEL, assert_learned, like, voxels

import dedis
from dedis import phantom
from dedis.scans.prepare import prepare


def assert_same(model, image, expected):
    """To rounding, which can tip a near tie between two of mp's patches."""
    close = np.isclose(voxels(image).reshape(expected.shape), expected, rtol=0, atol=2e-3 * expected.max())
    assert close.mean() >= (0.98 if model.method.name == "mp" else 1)


@pytest.fixture(scope="session")
def expected(model, unseen):
    return voxels(model.synthesize(unseen["t1"]))


def test_all_48_axis_orders_and_flips(model, unseen, expected):
    for order, flips in product(permutations(range(3)), product((1, -1), repeat=3)):
        scan = unseen["t1"].as_reoriented(np.column_stack([order, flips]))
        image = model.synthesize(scan)
        np.testing.assert_array_equal(image.affine, scan.affine)
        assert_same(model, nib.as_closest_canonical(image), expected)


def stored(image, dtype, endianness="<"):
    header = nib.Nifti1Header(endianness=endianness)
    return nib.Nifti1Image(voxels(image) * 0.37, image.affine, header, dtype=dtype)


def with_one_form(image, form):
    image = like(image)
    image.set_qform(image.affine if form == "q" else np.eye(4), int(form == "q"), update_affine=False)
    image.set_sform(image.affine if form == "s" else np.eye(4), int(form == "s"))
    return image


STORAGE = {
    "plain.nii": like,
    "two.nii.gz": lambda i: nib.Nifti2Image(voxels(i), i.affine),
    "pair.hdr": lambda i: nib.Nifti1Pair(voxels(i), i.affine),
    "pair.img": lambda i: nib.Nifti1Pair(voxels(i), i.affine),
    "freesurfer.mgz": lambda i: nib.MGHImage(voxels(i), i.affine),
    "big-endian.nii": lambda i: stored(i, ">f4", ">"),
    "scaled.nii": lambda i: stored(i, np.int16),
    "trailing.nii": lambda i: like(i, voxels(i)[..., None]),
    "nan.nii": lambda i: like(i, np.where(voxels(i), voxels(i), np.nan)),
    "grey-background.nii": lambda i: like(i, np.where(voxels(i), voxels(i), np.float32(300.5))),
    "qform.nii": lambda i: with_one_form(i, "q"),
    "sform.nii": lambda i: with_one_form(i, "s"),
}


@pytest.mark.parametrize("name", STORAGE)
def test_storage(model, unseen, expected, tmp_path, name):
    nib.save(STORAGE[name](unseen["t1"]), tmp_path / name)
    model.synthesize(tmp_path / name).to_filename(tmp_path / "out.nii")
    image, scan = nib.load(tmp_path / "out.nii"), nib.load(tmp_path / name)
    assert image.shape == scan.shape
    np.testing.assert_allclose(image.affine, unseen["t1"].affine, atol=1e-4)
    if not name.endswith("mgz"):
        assert [image.header[c] for c in ("qform_code", "sform_code")] == [
            scan.header[c] for c in ("qform_code", "sform_code")
        ]
    assert_same(model, image, expected)


@given(exponent=st.floats(-12, 12))
def test_any_positive_factor(model, unseen, expected, exponent):
    assert_same(model, model.synthesize(like(unseen["t1"], voxels(unseen["t1"]) * 10**exponent)), expected)


@given(margins=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=3, max_size=3))
def test_padding_and_cropping(model, unseen, expected, margins):
    tight = tuple(slice(a.min(), a.max() + 1) for a in np.nonzero(voxels(unseen["t1"])))
    scan = like(unseen["t1"], np.pad(voxels(unseen["t1"])[tight], margins))
    assert_same(model, model.synthesize(scan), np.pad(expected[tight], margins))


@given(angles=st.tuples(*[st.floats(-20, 20)] * 3), origin=st.tuples(*[st.floats(-300, 300)] * 3))
def test_oblique_affines_in_any_space(model, unseen, expected, angles, origin):
    turn = nib.affines.from_matvec(Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), origin)
    image = model.synthesize(like(unseen["t1"], affine=turn @ unseen["t1"].affine))
    np.testing.assert_allclose(image.affine, turn @ unseen["t1"].affine, atol=1e-4)
    assert_same(model, image, expected)


def error(model, source, truth, **options):
    return dedis.score(model.synthesize(source, **options), truth, source, **options).brain["MSE"]


@pytest.mark.parametrize("every", [(1, 1, 1), (1, 1, 3), (3, 1, 1)])
def test_other_voxel_sizes_and_thick_slices(model, every):
    finer = phantom.simulate(99, 2.5)
    source, truth = (finer[c].slicer[:: every[0], :: every[1], :: every[2]] for c in ("t1", "flair"))
    assert_learned(model, source, truth)


def test_zeros_and_negatives_inside_the_brain(model, unseen):
    data = voxels(unseen["t1"]).copy()
    data[20, 25, 18:20] = 0, -40
    image = model.synthesize(like(unseen["t1"], data))
    assert prepare(like(unseen["t1"], data)).mask.sum() == voxels(unseen["mask"]).sum()
    assert np.corrcoef(voxels(image).ravel(), voxels(model.synthesize(unseen["t1"])).ravel())[0, 1] > 0.99


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    return phantom.write_cohort(tmp_path_factory.mktemp("heads"), 3, VOXEL, head=True), phantom.simulate(
        99, VOXEL, True
    )


@pytest.mark.parametrize("method", OPTIONS)
def test_whole_heads_with_noisy_air(heads, unseen, method):
    folder, head = heads
    model = dedis.train(folder, "t1", "flair", method, options=OPTIONS[method])
    assert not voxels(model.synthesize(head["t1"]))[:3, :3].any()
    assert_learned(model, head["t1"], head["flair"])
    with pytest.raises(dedis.InputError, match="looks skull-stripped"):
        model.synthesize(unseen["t1"])
    with pytest.raises(dedis.InputError, match="unlike the t1"):
        model.synthesize(head["t2"])


def test_a_whole_head_needs_a_mask_for_a_brain_model(model, heads):
    _, head = heads
    with pytest.raises(dedis.InputError, match=r"whole head.*--mask"):
        model.synthesize(head["t1"])
    stripped = like(head["t1"], voxels(head["t1"]) * voxels(head["mask"]))
    assert_same(model, model.synthesize(head["t1"], mask=head["mask"]), voxels(model.synthesize(stripped)))
    soft = like(head["mask"], 0.01 + 0.9 * voxels(head["mask"]))
    assert_same(model, model.synthesize(head["t1"], mask=soft), voxels(model.synthesize(stripped)))
    with pytest.raises(dedis.InputError, match="like a lesion"):
        model.synthesize(head["t1"], mask=head["seg"])


def changed_cohort(folder, change, subjects=5):
    for seed in range(subjects):
        images = phantom.simulate(seed, VOXEL)
        images["t1"].to_filename(folder / f"s{seed}_t1.nii")
        change(images["flair"], seed).to_filename(folder / f"s{seed}_flair.nii")
    return folder


@pytest.mark.parametrize("method", OPTIONS)
def test_what_a_target_did_not_cover_is_left_out(method, models, unseen, tmp_path):
    def partial(image, seed):
        return like(image, voxels(image) * (np.arange(image.shape[2]) > 14 * (seed > 1)).astype(np.int16))

    model = dedis.train(changed_cohort(tmp_path, partial), "t1", "flair", method, options=OPTIONS[method])
    assert error(model, unseen["t1"], unseen["flair"]) < 1.4 * error(models[method], unseen["t1"], unseen["flair"])
    assert dedis.score(unseen["flair"], partial(unseen["flair"], 2), unseen["t1"]).brain["MSE"] < 1e-10


def test_a_target_on_another_grid_is_resampled(unseen, caplog, tmp_path):
    caplog.set_level("INFO")
    finer = phantom.simulate(99, 2)["flair"]
    turn = nib.affines.from_matvec(Rotation.from_euler("z", 10, degrees=True).as_matrix())
    oblique = resample_from_to(finer, (finer.shape, turn @ finer.affine), order=0).as_reoriented(
        [[2, 1], [0, -1], [1, 1]]
    )
    oblique.to_filename(tmp_path / "flair.nii")
    assert dedis.score(unseen["flair"], tmp_path / "flair.nii", unseen["t1"]).brain["NCC"] > 0.8
    assert "another grid: resampling" in caplog.text


def test_affines_that_differ_by_rounding_are_one_grid(unseen, caplog, rng):
    rounded = like(
        unseen["flair"], affine=unseen["flair"].affine + np.pad(rng.normal(0, 1e-5, (3, 4)), [(0, 1), (0, 0)])
    )
    assert dedis.score(unseen["flair"], rounded, unseen["t1"]).brain["MSE"] < 1e-10
    assert not caplog.text


@pytest.mark.parametrize("method", ["dedis", "mp"])
def test_the_box_never_cuts_a_brain_off(method, models, cohort, unseen):
    long = like(unseen["t1"], affine=np.diag([0.9, 1.4, 0.9, 1]) @ unseen["t1"].affine)
    with pytest.raises(dedis.InputError, match=r"does not fit.*margin"):
        models[method].synthesize(long)
    roomy = dedis.train(cohort, "t1", "flair", method, options=OPTIONS[method] | {"margin": 32})
    assert roomy.synthesize(long).shape == long.shape


def test_another_contrast_is_caught(model, unseen):
    with pytest.raises(dedis.InputError, match=r"unlike the t1 scans.*--any-contrast"):
        model.synthesize(unseen["t2"])
    assert voxels(model.synthesize(unseen["t2"], any_contrast=True)).any()


@pytest.mark.parametrize("method", ["dedis", "mp"])
def test_a_brain_that_is_a_little_too_large_for_the_box_is_taken_whole(method, models, unseen):
    length = np.ptp(np.nonzero(voxels(unseen["t1"]))[1]) * VOXEL
    source, truth = (
        like(unseen[c], affine=np.diag([0.9, 208 / length, 1, 1]) @ unseen[c].affine) for c in ("t1", "flair")
    )
    image = models[method].synthesize(source)
    assert dedis.score(image, truth, source).paper["NCC"].mean() > 0.85
    np.testing.assert_array_equal(voxels(image).any(axis=(0, 2)), voxels(source).any(axis=(0, 2)))
