import csv
import io

import pytest

import dedis
from dedis.runtime import sheets


@pytest.mark.parametrize(
    "text",
    [
        "subject,t1,flair\nZoë,a b/t1.nii,a b/f.nii\n",
        "\ufeffSubject;T1w;FLAIR;;\r\n;;\r\n\r\nZoë;a b\\t1.nii;a b/f.nii;;\r\n",
        "\nparticipant_id\tage\tT1\tt2f\nZoë\t61\ta b/t1.nii\ta b/f.nii",
        'id, t1, flair\nZoë, "a b/t1.nii", a b/f.nii ',
        "Subject ID,T1 path,T2 FLAIR,T2\nZoë,a b/t1.nii,a b/f.nii,missing\n",
        'Patient ID,t1_file,flair,notes\nZoë,a b/t1.nii,a b/f.nii,"moved,\nbut fine"\n',
        "subject,t1,flair,t2,t2_uncertainty,synthetic\nZoë,a b/t1.nii,a b/f.nii,t2.nii,u.nii,t2 pd\n",
    ],
)
def test_manifests_as_people_save_them(text, tmp_path):
    (tmp_path / "m.csv").write_bytes(text.encode())
    (subject,) = dedis.find_subjects(tmp_path / "m.csv", ["t1", "flair"])
    assert (subject.name, subject.files) == (
        "Zoë",
        {"t1": [tmp_path / "a b/t1.nii"], "flair": [tmp_path / "a b/f.nii"]},
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,t1\nZoë,a.nii".encode("cp1252"), "UTF-8"),
        (b"id,t1\n1,a.nii\n1,b.nii", "line 3"),
        (b"t1,T1w\na,b", "columns"),
        (b"Our study,\nid,t1\n1,a.nii", "line 1, names no contrast"),
        (b'id,t1\n1,a.nii\n2,"b.nii\n3,c.nii\n', "line 3, opens a quote"),
        (b'id,t1\n1,"a.nii\n2,b.nii\n3,"c.nii"\n', "line 2, opens a quote"),
        (b'id,t1,notes\n1,a.nii,"moved', "line 2, opens a quote"),
    ],
)
def test_a_bad_manifest(content, cause, tmp_path, refused):
    (tmp_path / "m.csv").write_bytes(content)
    assert cause in refused("list", tmp_path / "m.csv")


def test_the_listing_is_a_manifest_whose_names_stay_text(tree, tmp_path, run):
    names = ["007", "=1+1", "MAR1", "plain"]
    folder = tree([f"{name}/t1.nii" for name in names], tmp_path / "scans")
    _, listing, _ = run("list", folder)
    assert [row[0] for row in csv.reader(io.StringIO(listing))][1:] == ["'007", "'=1+1", "'MAR1", "plain"]
    (tmp_path / "m.csv").write_text(listing)
    assert dedis.find_subjects(tmp_path / "m.csv") == dedis.find_subjects(folder)
    assert sheets.read_rows(tmp_path / "m.csv")[1][1][0] == "007"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Patient ID,t1\na,1.nii\na,2.nii\nb,3.nii", ["a", "a_row3", "b"]),
        ("Patient ID,Visit,t1\na,1,1.nii\na,2,2.nii\nb,1,3.nii", ["a_1", "a_2", "b_1"]),
        ("Subject ID,Patient ID,t1\nx,a,1.nii\ny,A,2.nii\nz,b,3.nii\nTotal,2,", ["x", "y", "z"]),
        (
            "participant_id,session_id,t1\nsub-1,ses-1,1.nii\nsub-1,ses-2,2.nii\nsub-2,,3.nii",
            ["sub-1_ses-1", "sub-1_ses-2", "sub-2"],
        ),
        ("id,t1\np1_study1,1.nii\np1_study2,2.nii\np2_study1,3.nii", ["p1_study1", "p1_study2", "p2_study1"]),
    ],
)
def test_people(text, names, tmp_path):
    (tmp_path / "m.csv").write_text(text)
    first, second, other = subjects = dedis.find_subjects(tmp_path / "m.csv")
    assert [subject.name for subject in subjects] == names
    assert first.person == second.person != other.person
