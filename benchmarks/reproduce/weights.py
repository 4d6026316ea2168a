"""Algorithm 17 (section 6.2.3)."""

from pathlib import Path

import numpy as np

import shoal
from benchmarks.reproduce.page import Finding, Panel, Section, table
from benchmarks.reproduce.runs import curve
from benchmarks.reproduce.schools import recording, table_row
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model
from shoal.algorithms.temporal.chains import Chains
from shoal.algorithms.temporal.estimates import spectral_weights

CHAPTER = {"matrix": "normalised", "refresh": 0}
BETAS = (0.125, 0.25, 0.5, 1, 2, 4, 8)


def across_beta() -> Section:
    panels, findings = [], []
    for p11, q11, nu in ((0.7, 0.3, 0.045), (0.3, 0.6, 0.04)):
        model = Model(300, 2, Chains.steady(0.05, nu, p11, q11))
        scores = np.array(
            [curve(model, 12, "persistent", alpha=1, beta=beta, **CHAPTER)[-1] for beta in BETAS]
        )
        title, best = f"ν = {nu}, P11 = {p11}, Q11 = {q11}", BETAS[scores.argmax()]
        panels.append(Panel(title, "β", BETAS, {"": scores}, log_x=True, mark=1))
        findings.append(
            Finding(
                "If P11 > Q11, β > 1 is better" if p11 > q11 else "If P11 < Q11, a large β harms",
                "{:.2f} at β = 1, {:.2f} at β = {}; (6.17) gives α = {:.2f}, β = {:.2f}".format(
                    scores[BETAS.index(1)], scores.max(), best, *spectral_weights(model.chains)
                ),
                (best > 1) == (p11 > q11) and best != 1,
            )
        )
    text = (
        "`persistent` with α = 1 and the normalised matrix, after 12 snapshots, with n = 300, "
        "K = 2 and μ = 0.05. At β = 1 it is plain aggregation."
    )
    return Section("beta", "Algorithm 17 across β", text, panels, findings)


def high_school(data: Path) -> Section:
    rows = {year: table_row(data, year) for year in (2011, 2013)}
    alpha, beta = rows[2011][4:]
    snapshots, classes = recording(data, 2013)
    moments = range(250, len(snapshots), 250)
    curves = {}
    for name, weights in (("2011's α and β", (alpha, beta)), ("aggregation", (1, 1))):
        scores = []
        for seed in range(5):
            options = {"alpha": weights[0], "beta": weights[1], **CHAPTER, "refresh": 0.02}
            tracker = shoal.Tracker(9, "persistent", seed=seed, **options)
            for t, edges in enumerate(snapshots):
                tracker.update(edges)
                if t in moments:
                    found = tracker.partition()
                    scores.append(accuracy(found.labels, [classes[n] for n in found.nodes]))
        curves[name] = np.reshape(scores, (5, -1)).mean(axis=0)
    weighted, summed = curves.values()
    findings = [
        Finding(
            "2011 gives α = 2.9 and β = 0.18",
            f"α = {alpha:.2f}, β = {beta:.3f}",
            (round(alpha, 1), round(beta, 2)) == (2.9, 0.18),
        ),
        Finding(
            "Those weights beat aggregation on 2013",
            f"{weighted.mean():.3f} against {summed.mean():.3f} over the week; "
            f"{weighted[-1]:.3f} against {summed[-1]:.3f} at its end",
            weighted.mean() > summed.mean(),
        ),
    ]
    text = (
        "Table 6.1, from the tracker's counts and estimator under the true classes, without "
        "teachers or degree factors, with one snapshot per distinct timestamp. The recordings are "
        "SocioPatterns' (Fournet and Barrat 2014; Mastrandrea, Fournet and Barrat 2015). That of "
        "2012 is not among the data sets used. The plot is the mean of 5 seeds.\n\n"
    ) + table(
        ("Year", "P01", "Q01", "P11", "Q11", "α", "β"),
        [(year, *(f"{value:.3g}" for value in row)) for year, row in rows.items()],
    )
    panel = Panel("High school, 2013, K = 9", "snapshots", moments, curves)
    return Section("school", "Algorithm 17 on a high school", text, [panel], findings)
