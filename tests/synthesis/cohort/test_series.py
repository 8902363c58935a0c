import gzip
from itertools import product

import numpy as np
import pytest
from series import SECRETS, write_series
from small import TASK, VOXEL, flags

import dedis
from dedis import phantom
from dedis.scans import volume

VISITS = [(1, 1), (1, 2), (2, 1)]
LAYOUTS = {  # The folder, the files' names, and tags that differ from a scanner's.
    "a folder for each series": ("{p}/{v}/{n}", "{}-{}.dcm", {}),
    "a folder for each visit": ("{v}", "IM{}{:04}", {}),
    "one folder": ("DICOM", "{v}{{}}{{:04}}", {}),
    "a folder for each contrast": ("{c}/{v}", "{}-{}.dcm", {}),
    "XNAT": ("{v}/scans/{n}/resources/DICOM/files", "{}-{}.dcm", {}),
    "files named after the patient": ("all", "ZYXWV.MR.{v}.{{}}.{{}}.IMA", {}),
    "one UID for all studies": ("{v}/{n}", "{}-{}.dcm", {"StudyInstanceUID": "1.2.3"}),
    "a UID for each series": ("{v}/{n}", "{}-{}.dcm", {"StudyInstanceUID": "1.2.{s}.{n}"}),
    "no descriptions": ("{v}/{n}", "{}-{}.dcm", {"SeriesDescription": None}),
    "only folders' names": ("{v}/{c}", "{}-{}.dcm", dict.fromkeys(["SeriesDescription", "RepetitionTime", "EchoTime"])),
    "all marked as derived": ("{v}/{n}", "{}-{}.dcm", {"ImageType": ["DERIVED", "SECONDARY"]}),
}


@pytest.fixture
def small(unseen):
    return {contrast: image.slicer[10:30, 10:30, 16:22] for contrast, image in unseen.items()}


def holds(path, image):
    return np.array_equal(volume.read(path).data, volume.read(image).data)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(layout, small, tmp_path, run):
    folder, name, tags = LAYOUTS[layout]
    for (i, (patient, study)), (number, contrast) in product(enumerate(VISITS), enumerate(["t1", "flair"], 2)):
        keys = {"p": "ab"[patient - 1], "v": "xyz"[i], "n": number, "c": contrast, "s": i}
        own = {tag: value.format(**keys) if isinstance(value, str) else value for tag, value in tags.items()}
        pattern = name.format(**keys) if "{v}" in name else name
        write_series(
            small[contrast], tmp_path / folder.format(**keys), contrast, number, patient, study, pattern, **own
        )
    subjects = dedis.find_subjects(tmp_path)
    assert len(subjects) == 3 and len({subject.person for subject in subjects}) == 2
    assert all(holds(subject.file(c), small[c]) for subject in subjects for c in ("t1", "flair"))
    if "{v}" in folder:
        assert [subject.name[-1] for subject in subjects] == ["x", "y", "z"]
    _, listing, said = run("list", tmp_path)
    assert not [secret for secret in SECRETS if secret.lower() in (listing + said).lower()]
    (tmp_path / "m.csv").write_text(listing)
    assert dedis.find_subjects(tmp_path / "m.csv") == subjects


def test_what_is_passed_over_and_what_is_chosen(small, tmp_path, caplog):
    others = [
        {"SeriesDescription": "AAHead_Scout"},
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        {"ImageType": ["DERIVED", "PRIMARY", "MPR"]},
        {"ImageType": ["DERIVED", "SECONDARY"], **{"SeriesDescription": "t2", "RepetitionTime": 4000, "EchoTime": 99}},
        {"ImageType": ["ORIGINAL", "PRIMARY", "P"]},
    ]
    for number, tags in enumerate(others, 10):
        write_series(small["t2"], tmp_path / "p1", number=number, **tags)
    write_series(small["t2"], tmp_path / "p1", number=2)
    write_series(small["t1"], tmp_path / "p1", number=3)
    write_series(small["flair"], tmp_path / "p1", number=4, ContrastBolusAgent="Gadovist")
    small["seg"].to_filename(tmp_path / "p1/seg.nii")
    (subject,) = dedis.find_subjects(tmp_path)
    assert (subject.name, set(subject.files)) == ("p1", {"t1", "t1ce", "seg"})
    assert holds(subject.file("t1"), small["t1"]) and "series 3" in caplog.text


def test_a_dicomdir_stands_for_its_folder(small, tmp_path):
    from pydicom.fileset import FileSet

    disc = FileSet()
    for number, contrast in enumerate(["t1", "flair"], 1):
        for path in write_series(small[contrast], tmp_path / "loose", contrast, number, StudyID="1"):
            disc.add(path)
    disc.write(tmp_path / "disc")
    (subject,) = dedis.find_subjects(tmp_path / "disc/DICOMDIR")
    assert holds(subject.file("flair"), small["flair"]) and holds(subject.file("t1"), small["t1"])


def test_a_series_that_goes_on_in_another_folder(small, tmp_path):
    files = write_series(small["t1"], tmp_path / "p1/a")
    (tmp_path / "p1/b").mkdir()
    for path in files[3:]:
        path.rename(tmp_path / "p1/b" / path.name)
    (subject,) = dedis.find_subjects(tmp_path)
    assert holds(subject.file("t1"), small["t1"])


def test_a_converted_series_is_not_taken_twice(small, tmp_path):
    write_series(small["t1"], tmp_path / "dicom/p1/2")
    write_series(small["t2"], tmp_path / "dicom/p1/3", "t2", 3)
    (tmp_path / "nifti/p1").mkdir(parents=True)
    small["t1"].to_filename(tmp_path / "nifti/p1/t1.nii")
    (subject,) = dedis.find_subjects(tmp_path)
    assert subject.files == {"t1": [tmp_path / "nifti/p1/t1.nii"], "t2": [tmp_path / "dicom/p1/3"]}


def test_from_dicom_to_images_that_name_no_one(tmp_path, run, cache):
    for patient, (number, contrast) in product(range(3), enumerate(["t1", "flair"])):
        write_series(phantom.simulate(patient, VOXEL)[contrast], tmp_path / f"in/p{patient}", contrast, number, patient)
    study = sorted((tmp_path / "in").rglob("*"))
    (out := tmp_path / "out").mkdir()
    assert run("train", tmp_path / "in", *TASK, *flags("context"), "-o", out / "m.h5")[0] == 0
    assert run("synth", out / "m.h5", tmp_path / "in", "-o", out)[0] == 0
    assert sorted((tmp_path / "in").rglob("*")) == study and len(list(out.glob("p?_synthetic_flair.nii.gz"))) == 3
    for path in filter(lambda path: path.is_file(), [*out.rglob("*"), *cache.iterdir()]):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not [secret for secret in SECRETS if secret.encode() in content or secret in path.name]
