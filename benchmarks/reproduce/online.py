"""Algorithms 15 and 16 (section 6.2.2), and the theory behind `shoal plan`."""

import math

import numpy as np

import shoal
from benchmarks.reproduce.page import Finding, Panel, Section
from benchmarks.reproduce.runs import curve, given, reaches
from shoal.algorithms.simulation import Model
from shoal.algorithms.temporal.chains import Chains

PLAIN = {"degree_corrected": False}


def starts() -> Section:
    n, steps, panels = 500, 20, []
    for inside in (4, 2.5):
        unit = math.log(n) / n
        model = Model(n, 2, Chains.steady(inside * unit, 1.5 * unit, 0.7, 0.3))
        curves = {
            f"{init} start": curve(model, steps, "known", init=init, **given(model))
            for init in ("spectral", "random")
        }
        title = f"μ, ν = ({inside}, 1.5) log n / n"
        panels.append(Panel(title, "snapshots", range(1, steps + 1), curves))
    (good, guess), (poor, blind) = (panel.curves.values() for panel in panels)
    findings = [
        Finding(
            "Where one snapshot suffices, a spectral start is better",
            f"0.99 at snapshot {reaches(good)}, against {reaches(guess)} from a random start",
            reaches(good) < reaches(guess),
        ),
        Finding(
            "At (2.5, 1.5), the algorithm overcomes a poor start",
            f"{poor[0]:.2f} after one snapshot, {poor[-1]:.3f} after {steps}",
            poor[-1] > 0.995,
        ),
        Finding(
            "There, a spectral start has no advantage",
            f"0.99 at snapshot {reaches(poor)}, against {reaches(blind)} from a random start",
            reaches(poor) >= reaches(blind),
        ),
    ]
    text = "`known`, with n = 500, K = 2, P11 = 0.7 and Q11 = 0.3."
    return Section("starts", "Algorithm 15 from two starts", text, panels, findings)


def learning() -> Section:
    model, steps = Model(1000, 2, Chains.steady(0.05, 0.035, 0.6, 0.3)), 30
    curves = {}
    for init in ("spectral", "random"):
        curves[f"15, {init} start"] = curve(model, steps, "known", init=init, **given(model))
        curves[f"16, {init} start"] = curve(model, steps, "learned", init=init, **PLAIN)
    times = [reaches(scores) for scores in curves.values()]
    findings = [
        Finding(
            "Knowing the parameters is better",
            "0.99 at snapshot {} against {} from a spectral start, {} against {} from a random "
            "one".format(*times),
            times[0] <= times[1] and times[2] < times[3],
        ),
        Finding(
            "Algorithm 16 gets there with more snapshots",
            f"{(least := min(scores[-1] for scores in curves.values())):.3f} or more after {steps}",
            least > 0.99,
        ),
    ]
    text = (
        "`known` and `learned` (without degree factors), with n = 1000, K = 2, μ = 0.05, "
        "ν = 0.035, P11 = 0.6 and Q11 = 0.3."
    )
    panel = Panel("Known and learned parameters", "snapshots", range(1, steps + 1), curves)
    return Section("learning", "Algorithm 15 against 16", text, [panel], findings)


def sparse() -> Section:
    n, steps, panels = 500, 150, []
    for method in ("known", "learned"):
        curves = {}
        for p11 in (0.9, 0.7, 0.3):
            model = Model(n, 2, Chains.steady(0.8 / n, 0.8 / n, p11, 0.3))
            options = given(model) if method == "known" else PLAIN
            curves[f"P11 = {p11}"] = curve(model, steps, method, init="random", **options)
        panels.append(Panel(method, "snapshots", range(1, steps + 1), curves))
    findings = [
        Finding(
            f"`{panel.title}` recovers the communities if P11 ≠ Q11",
            ", ".join(f"{scores[-1]:.2f} at {name}" for name, scores in panel.curves.items()),
            min(scores[-1] for scores in list(panel.curves.values())[:2]) > 0.9,
        )
        for panel in panels
    ]
    text = (
        "n = 500, K = 2, μ = ν = 0.8 / n and Q11 = 0.3, from a random start. No snapshot, and no "
        "sum of snapshots, is denser inside than between. At P11 = 0.3 there is nothing to find."
    )
    return Section("sparse", "Mean degree below 1", text, panels, findings)


def planning() -> Section:
    panels, findings = [], []
    for k, P, Q in ((2, (0.002, 0.6), (0.001, 0.3)), (5, (0.003, 0.5), (0.0005, 0.5))):
        model, needed = Model(1000, k, Chains.of(P, Q)), shoal.plan(P, Q, 1000, k).snapshots_needed
        counts = range(1, 2 * needed + 1)
        plans = [shoal.plan(P, Q, 1000, k, snapshots=count) for count in counts]
        measured = curve(model, len(counts), "known", P=P, Q=Q)
        curves = {
            "known": 1 - measured,
            "expected error": np.array([plan.error for plan in plans]),
            "exp(-nD/K)": np.array([plan.error_rate for plan in plans]),
        }
        panels.append(Panel(f"K = {k}, P = {P}, Q = {Q}", "snapshots", counts, curves, "error"))
        findings.append(
            Finding(
                f"K = {k}: the plan is within a quarter of the snapshots that 0.99 takes",
                f"{needed} planned, {reaches(measured)} taken",
                abs(needed / reaches(measured) - 1) <= 0.25,
            )
        )
    text = (
        "`shoal.plan` beside `known` with its default start, at n = 1000. P and Q are given as "
        "(onset, persistence). The claims here are shoal's own."
    )
    return Section("plan", "The plan against simulation", text, panels, findings)
