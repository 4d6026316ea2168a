"""One graph (chapter 4)."""

import warnings
from pathlib import Path

import igraph
import numpy as np

import shoal
from benchmarks.reproduce.page import Finding, Panel, Section
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model, Simulation
from shoal.api.detect import posterior, quality


def _largest_component(path: Path) -> igraph.Graph:
    with warnings.catch_warnings(action="ignore"):  # about HTML entities in the blogs' names
        graph = igraph.Graph.Read_GML(str(path))
    return graph.as_undirected().simplify().components().giant()


def polblogs(data: Path) -> Section:
    graph = _largest_component(data / "static" / "polblogs.gml")

    def score(**options: object) -> float:
        found = shoal.detect(graph.get_edgelist(), "spectral", 2, **options)
        return accuracy(found.labels, np.array(graph.vs["value"])[found.nodes])

    taus = (0.01, 0.1, 1, 10, 100)
    plain, scores = score(matrix="normalised"), np.array([score(tau=tau) for tau in taus])
    findings = [
        Finding("Without regularisation, spectral clustering fails", f"{plain:.3f}", plain < 0.6),
        Finding(
            "With it, the two camps are found",
            f"{scores[2]:.3f} at τ = 1, {(default := score()):.3f} at the mean degree",
            min(scores[2], default) > 0.9,
        ),
    ]
    curves = {"regularised": scores, "normalised": np.full(len(taus), plain)}
    text = "The largest component of the political blogs (Adamic and Glance 2005), with K = 2."
    panel = Panel("Political blogs", "τ", taus, curves, log_x=True)
    return Section("polblogs", "Regularisation", text, [panel], findings)


def noise() -> Section:
    degrees, n = (4, 8, 16, 32), 200
    methods = {"louvain": None, "spectral, K = 2": 2, "spectral": None, "bayesian": None}
    counts, values = np.empty((2, len(methods), len(degrees), 10))
    for column, degree in enumerate(degrees):
        for seed in range(10):
            edges = next(Simulation(Model.planted(n, 1, degree), seed))
            for row, (name, k) in enumerate(methods.items()):
                found = shoal.detect(edges, name.split(",")[0], k, seed)
                counts[row, column, seed] = len(found.sizes())
                values[row, column, seed] = quality(edges, found)["modularity"]
    count, value = (dict(zip(methods, a.mean(axis=2), strict=True)) for a in (counts, values))

    def span(numbers: np.ndarray, digits: int) -> str:
        return f"{numbers.min():.{digits}f} to {numbers.max():.{digits}f}"

    findings = [
        Finding(
            f"{name} finds communities in noise",
            f"{span(count[name], 1)} communities, modularity {span(value[name], 2)}",
            value[name].min() > 0.05,
        )
        for name in ("louvain", "spectral, K = 2")
    ] + [
        Finding(
            f"{name} finds one", f"{span(count[name], 1)} communities", count[name].max() < 1.25
        )
        for name in ("spectral", "bayesian")
    ]
    panels = [
        Panel("Communities found", "mean degree", degrees, count, "communities", log_x=True),
        Panel("Their modularity", "mean degree", degrees, value, "modularity", log_x=True),
    ]
    text = (
        "Erdős–Rényi graphs with n = 200; the mean of 10. Without K, `spectral` takes it from the "
        "Bethe Hessian; that claim is shoal's own."
    )
    return Section("noise", "Random graphs", text, panels, findings)


def karate(data: Path) -> Section:
    edges = _largest_component(data / "static" / "karate.gml").get_edgelist()
    chains = [posterior(edges, seed=seed, sweeps=20_000).k for seed in range(5)]
    ks = range(1, 7)
    shares = np.array([np.mean([chain.get(k, 0) for chain in chains]) for k in ks])
    measured = ", ".join(f"P(K = {k}) = {shares[k - 1]:.2f}" for k in ks[:4])
    text = "`bayesian` on Zachary's karate club (1977): five chains of 20,000 sweeps."
    return Section(
        "karate",
        "The posterior of K",
        text,
        [Panel("Karate club", "K", ks, {"": shares}, "posterior")],
        [
            Finding(
                "One or two communities are likeliest", measured, min(shares[:2]) > max(shares[2:])
            ),
            Finding(
                "More are much less likely (under a fifth in all)",
                f"P(K > 2) = {1 - sum(shares[:2]):.2f}",
                sum(shares[:2]) > 0.8,
            ),
        ],
    )
