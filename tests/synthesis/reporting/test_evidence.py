import numpy as np
import pytest
from scipy import stats

from dedis.reporting.evidence import Comparison, with_interval
from dedis.reporting.results import Fold, Results


def test_people_are_the_unit_and_the_statistics_are_students():
    def fold(method, errors):
        rows = [{"person": person, "split": "test", "brain": {"MSE": e}} for person, e in zip("aabc", errors)]
        return Fold(method, 1, 0, 0, {}, [], rows, {})

    folds = [fold("ours", [1, 3, 4, 3]), fold("source copied", [9] * 4), fold("mean target", [4, 6, 5, 7])]
    found = Comparison.of(Results("", 1, folds), "ours")
    assert (found.baseline, found.ours.tolist(), found.wins) == ("mean target", [2, 4, 3], 3)
    assert found.p == pytest.approx(stats.ttest_rel([2, 4, 3], [5, 5, 7]).pvalue)
    low, high = stats.t.interval(0.95, 2, 3, stats.sem([2, 4, 3]))
    assert with_interval(np.array([2.0, 4, 3]), 2) == f"3.00 [{low:.2f}, {high:.2f}]"
