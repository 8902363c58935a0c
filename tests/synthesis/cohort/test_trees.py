import re
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dedis

TREES = {
    name: [line.split() for line in lines.splitlines()]
    for name, lines in re.findall(r"\[(.+)\]\n((?:.+\n)+)", Path(__file__).with_name("trees.txt").read_text())
}


def groups(keys):
    found = defaultdict(list)
    for file, key in sorted(keys.items()):
        found[key].append(file)
    return list(found.values())


@pytest.mark.parametrize("name", TREES)
def test_contrasts_visits_and_people(name, tree):
    root = tree([file for *_, file in TREES[name]] + ["dataset_description.json"] * (name == "BIDS"))
    found = {
        path.relative_to(root).as_posix(): (contrast, subject.name, subject.person)
        for subject in dedis.find_subjects(root)
        for contrast, paths in subject.files.items()
        for path in paths
    }
    right = {file: (contrast, visit, visit[0]) for contrast, visit, file in TREES[name] if contrast != "-"}
    assert {file: row[0] for file, row in found.items()} == {file: row[0] for file, row in right.items()}
    for i in (1, 2):
        assert groups({file: row[i] for file, row in found.items()}) == groups({f: row[i] for f, row in right.items()})


WORDS = "t1 T2 flair pd e1 mask seg gt post c space to sub-1 ses-2 T1w p1 2 20190301101500 anat derivatives ax é İ + ."
PARTS = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=4).map("_".join).filter(lambda p: p[0] != ".")


@settings(max_examples=150)
@given(st.lists(st.lists(PARTS, min_size=1, max_size=3).map("/".join), max_size=8))
def test_any_tree_gives_visits_with_names_and_scans_of_their_own(tmp_path_factory, names):
    root = tmp_path_factory.mktemp("tree")
    for name in ["x/t1", *names]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / f"{name}.nii").touch()
    subjects = dedis.find_subjects(root)
    scans = [path for s in subjects for c, paths in s.files.items() for path in paths if c not in ("mask", "seg")]
    assert root / "x/t1.nii" in scans and len(set(scans)) == len(scans)
    assert len({s.name for s in subjects}) == len(subjects) and all(s.name and s.person for s in subjects)
