from small import VOXEL, voxels

from dedis import phantom


def test_the_phantoms_contrasts_are_those_of_mri(unseen):
    order = {
        c: sorted(["white", "grey", "fluid", "lesion"], key=lambda t: phantom.signal(c, *phantom._TISSUES[t]))
        for c in phantom.CONTRASTS
    }
    assert order["t1"] == order["t2"][::-1] == ["fluid", "lesion", "grey", "white"]
    assert order["flair"] == order["dwi"] == ["fluid", "white", "grey", "lesion"]
    assert (voxels(unseen["seg"]) != voxels(phantom.simulate(1, VOXEL)["seg"])).any()
