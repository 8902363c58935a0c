import numpy as np
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dltoolbox.estimators import DBNTransformer, NNClassifier, NNRegressor


@parametrize_with_checks([NNClassifier(), NNRegressor(), DBNTransformer(10)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("pretrain", [None, "dbn", "sae"])
def test_named_classes_from_raw_columns(backend, pretrain):
    wine = datasets.load_wine()
    x, test_x, y, test_y = train_test_split(wine.data, wine.target_names[wine.target], random_state=0)
    assert NNClassifier((40, 20), pretrain=pretrain, random_state=0).fit(x, y).score(test_x, test_y) > 0.93


@pytest.mark.parametrize("pretrain", [None, "dbn", "sae"])
def test_a_regression_on_raw_targets_matches_a_linear_fit(pretrain):
    x, y = datasets.load_diabetes(return_X_y=True)
    ours, ridge = NNRegressor(pretrain=pretrain, random_state=0), make_pipeline(StandardScaler(), Ridge())
    assert cross_val_score(ours, x, 1e4 * y).mean() > cross_val_score(ridge, x, y).mean() - 0.03


@pytest.mark.parametrize("scale", [1, 1 / 16])
def test_features_in_a_searched_pipeline(scale):
    x, y = datasets.load_digits(return_X_y=True)
    pipeline = make_pipeline(DBNTransformer(random_state=0), LogisticRegression(max_iter=500))
    search = GridSearchCV(pipeline, {"dbntransformer__hidden_layer_sizes": [(2,), (60,)]}, cv=2).fit(scale * x, y)
    assert search.best_score_ > 0.85
    assert len(search.best_estimator_[0].get_feature_names_out()) == 60


def test_the_seed_decides():
    x, y = datasets.load_iris(return_X_y=True)
    first, again, other = (NNClassifier(random_state=seed).fit(x, y).predict_proba(x) for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
