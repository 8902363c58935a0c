import numpy as np
import pytest
from small import VOXEL

from dedis import phantom
from dedis.cohort import Subject, people
from dedis.scans import volume
from dedis.scans.registration import Sketch, rigid


@pytest.mark.parametrize("head", [False, True])
def test_visits_of_one_head_are_joined_and_no_others(head):
    scans = [phantom.simulate(seed, VOXEL, head)["t1"] for seed in range(4)]
    sketches = dict(zip("abcd", (Sketch.of(volume.read(scan)) for scan in scans)))
    sketches["e"] = sketches["b"].moved(rigid([8, -5, 6], [15, -10, 20], sketches["b"].centre))
    sketches["e"].data = np.sqrt(sketches["e"].data)  # As on another scanner.
    likenesses = {name: people.likeness(sketches["a"], sketch) for name, sketch in sketches.items()}
    subjects = [Subject(name, person) for name, person in zip("abcdefg", "abcdeeg")]
    assert "".join(subject.person for subject in people.joined(subjects, likenesses)) == "abcdbbg"


def test_nothing_is_joined_without_a_pattern():
    subjects = [Subject("a", "a"), Subject("b", "b")]
    assert people.joined(subjects, {}) == subjects
    assert people.joined(subjects, dict.fromkeys("ab", np.zeros((41, 53, 37), np.int8))) == subjects
