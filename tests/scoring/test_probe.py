import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from causerie.scoring.probe import class_score, cosines, project

CLASSES = list("abc" * 10)


def score_of(vectors):
    return class_score(cosines(vectors, len(vectors)), CLASSES, 999, seed=0)


def test_planted_clusters_score_one():
    generator = np.random.default_rng(0)
    vectors = 50 + np.tile(generator.normal(size=(3, 8)), (10, 1)) + 0.05 * generator.normal(size=(30, 8))
    assert score_of(vectors) == (1, 9 / 29, 0.001)


def test_random_vectors_score_at_chance_and_their_p_values_are_not_small():
    scores = np.array([score_of(np.random.default_rng(seed).normal(size=(30, 8))) for seed in range(100)])
    assert scores[:, 0].mean() == pytest.approx(9 / 29, abs=0.03)
    assert (scores[:, 2] < 0.05).mean() < 0.1


@given(st.integers(0, 1000), st.integers(3, 12), st.integers(2, 12))
def test_the_projection_is_that_of_principal_components_with_a_fixed_sign(seed, words, width):
    vectors = 3 + np.random.default_rng(seed).normal(size=(words, width))
    ours, theirs = project(vectors), PCA(2, svd_solver="full")
    assert abs(ours.coordinates) == pytest.approx(abs(theirs.fit_transform(vectors)))
    assert ours.explained_variance == pytest.approx(theirs.explained_variance_ratio_)
    assert project(-vectors[::-1]).coordinates[::-1] == pytest.approx(ours.coordinates)


def test_vectors_that_are_all_alike_have_no_variance():
    assert project(np.ones((3, 1))).explained_variance == [0, 0]
