import networkx as nx
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

import shoal
from shoal.algorithms import scores
from shoal.api.detect import quality
from tests.static.graphs import cliques


def test_agreement_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    for _ in range(100):
        n = rng.integers(1, 60)
        found, truth = (rng.integers(rng.integers(1, 12), size=n) for _ in range(2))
        table = metrics.cluster.contingency_matrix(found, truth)
        right = table[linear_sum_assignment(table, maximize=True)].sum() / n
        assert scores.accuracy(found, truth) == pytest.approx(right)
        assert scores.classification_error(found, truth) == pytest.approx(1 - right)
        assert scores.ari(found, truth) == pytest.approx(metrics.adjusted_rand_score(found, truth))
        information = metrics.normalized_mutual_info_score(found, truth)
        assert scores.nmi(found, truth) == pytest.approx(information, abs=1e-9)


def test_a_node_without_a_label_is_wrong_and_alone():
    assert scores.accuracy([0, 0, -1, -1], ["a", "a", "b", "b"]) == 0.5
    assert scores.accuracy([-1, -1], [0, 0]) == 0
    assert scores.ari([0, 0, -1, -1], [0, 0, 1, 2]) == 1


def test_nothing_agrees_with_nothing():
    assert scores.accuracy([], []) == scores.ari([], []) == scores.nmi([], []) == 1


def test_matching_takes_tens_of_thousands_of_communities():
    rng = np.random.default_rng(0)
    truth = np.arange(400_000) // 20
    noisy = truth.copy()
    noisy[::10] = rng.integers(20_000, size=40_000)
    assert scores.accuracy(rng.permutation(20_000)[noisy], truth) == np.mean(noisy == truth)


def test_unequal_lengths_are_refused():
    with pytest.raises(shoal.ShoalError, match="2 labels with 3"):
        scores.ari([0, 1], [0, 1, 2])


def test_graph_scores_match_networkx():
    graph = nx.les_miserables_graph()
    graph.add_edge("Valjean", "Valjean", weight=3)
    partition = shoal.detect(graph)
    groups = partition.to_sets()
    cuts = np.array([nx.cut_size(graph, group, weight="weight") for group in groups])
    volumes = [nx.volume(graph, group, weight="weight") for group in groups]
    assert quality(graph, partition, resolution=1.5) == pytest.approx(
        {
            "modularity": nx.community.modularity(graph, groups, resolution=1.5),
            "cut": cuts.sum() / 2,
            "ratio_cut": (cuts / list(map(len, groups))).sum(),
            "normalised_cut": (cuts / volumes).sum(),
        }
    )


def test_a_cut_is_in_the_callers_unit():
    edges = [(a, b, 1e100) for a, b in cliques(2)]
    assert quality(edges, shoal.detect(edges))["cut"] == pytest.approx(1e100)
