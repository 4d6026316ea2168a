"""Members who move: algorithm 19, `vem` and `bp` (section 6.3)."""

import math

import numpy as np

import shoal
from benchmarks.reproduce.page import Finding, Panel, Section
from benchmarks.reproduce.runs import curve, given
from shoal.algorithms.scores import accuracy
from shoal.algorithms.simulation import Model, Simulation
from shoal.algorithms.temporal.chains import Chains

CHAINS, STEPS = Chains.steady(0.06, 0.02, 0.7, 0.3), 30
TRUSTS = (0.1, 0.25, 0.5, 1, 2, 4, 8)


def lagging() -> Section:
    panels = []
    for eta in (1, 0.9):
        model = Model(300, 2, CHAINS, drift=1 - eta)
        curves = {
            "19": curve(model, STEPS, "semi-supervised", **given(model)),
            "17": curve(model, STEPS, "persistent", refresh=0, **given(model)),
            "each snapshot": curve(model, STEPS, "snapshot"),
        }
        panels.append(Panel(f"η = {eta}", "snapshots", range(1, STEPS + 1), curves))
    still, moving = ({name: y[-10:].mean() for name, y in p.curves.items()} for p in panels)
    trusting = np.array(
        [
            curve(model, STEPS, "semi-supervised", trust=t, **given(model))[-10:].mean()
            for t in TRUSTS
        ]
    )
    panels.append(Panel("19 at η = 0.9", "λ", TRUSTS, {"": trusting}, log_x=True))

    def beats(claim: str, scores: dict[str, float], first: str, second: str) -> Finding:
        measured = f"{scores[first]:.3f} against {scores[second]:.3f}"
        return Finding(claim, measured, scores[first] > scores[second])

    findings = [
        beats("At η = 1, 17 beats 19", still, "17", "19"),
        beats("At η < 1, 17 lags, and 19 beats it", moving, "19", "17"),
        beats("At η = 1, 19 beats each snapshot by itself", still, "19", "each snapshot"),
        beats("At η < 1, it does too", moving, "19", "each snapshot"),
        Finding(
            "λ from 0.1 to 1 gives about the same (within 0.02)",
            f"{trusting[:4].min():.3f} to {trusting[:4].max():.3f}",
            np.ptp(trusting[:4]) < 0.02,
        ),
        Finding(
            "Too large a λ harms",
            f"{trusting.max():.3f} at λ = {TRUSTS[trusting.argmax()]}, {trusting[-1]:.3f} at 8",
            trusting[-1] < trusting.max() - 0.02,
        ),
    ]
    text = (
        "`semi-supervised` (λ = 0.5), `persistent` and regularised spectral clustering of each "
        "snapshot, with n = 300, K = 2, μ = 0.06, ν = 0.02, P11 = 0.7 and Q11 = 0.3. Both "
        "trackers are given P and Q. The figures are means of the last ten snapshots."
    )
    return Section("lagging", "Algorithm 19 against 17", text, panels, findings)


def threshold() -> Section:
    n, degree, steps, ratios = 1000, 4, 40, (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3)
    panels, findings = [], []
    for eta in (0.9, 0.6):
        scores = np.empty((3, len(ratios), 5))
        for column, ratio in enumerate(ratios):
            contrast = math.sqrt(ratio * (1 - eta**2) / (1 + eta**2) / degree)
            blocks = degree * (1 + contrast) / n, degree * (1 - contrast) / n
            for seed in range(scores.shape[2]):
                simulation = Simulation(Model(n, 2, Chains(*blocks * 3), drift=1 - eta), seed)
                stream = [(next(simulation), simulation.labels.copy()) for _ in range(steps)]
                snapshots, truth = zip(*stream, strict=True)
                known = {"blocks": blocks, "drift": 1 - eta}
                for row, (method, options) in enumerate((("bp", known), ("bp", {}), ("vem", {}))):
                    found = shoal.fit(snapshots, method, 2, seed, **options)
                    scores[row, column, seed] = np.mean(
                        [accuracy(p.labels, z[p.nodes]) for p, z in zip(found, truth, strict=True)]
                    )
        curves = dict(zip(("bp, given", "bp, learned", "vem"), scores.mean(axis=2), strict=True))
        panels.append(Panel(f"η = {eta}", "cλ² over its threshold", ratios, curves, mark=1))
        findings += [
            Finding(
                f"η = {eta}, {name}: a guess below the threshold (under 0.55), better above it",
                f"{y[2]:.2f} at 0.75 times the threshold, {y[5]:.2f} at 1.5 times",
                y[2] < 0.55 < y[5],
            )
            for name, y in curves.items()
        ]
    text = (
        "Independent snapshots, with n = 1000, K = 2, mean degree c = 4 and 40 snapshots; the mean "
        "of 5 runs, with labels matched at each snapshot. Long sequences are detectable when "
        "cλ² > (1 − η²) / (1 + η²), where λ = (c_in − c_out) / (Kc) (Ghasemian et al. 2016). "
        "`bp` is run with the true parameters and with learned ones."
    )
    return Section("threshold", "The detectability threshold", text, panels, findings)
