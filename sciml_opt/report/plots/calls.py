"""The calls themselves: their progress, their correlations and their failures."""

from functools import partial

import moocore
import numpy as np
from matplotlib.axes import Axes

from sciml_opt.arrays import Array, central_range
from sciml_opt.optimizers.pareto import nondominated, thin
from sciml_opt.report.panels import (
    BLUE,
    GREY,
    MOST_PANELS,
    RED,
    Panel,
    dots,
    powers_of_ten,
    short,
    some,
    titled,
)
from sciml_opt.report.plots.designs import mark_categories
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.result import Result


def _evidence(result: Result) -> Evidence:
    return Evidence.of(result.study.problem, result.history)


def _shade_rounds(evidence: Evidence, axes: Axes) -> None:
    for k, number in enumerate(np.unique(evidence.rounds[evidence.rounds > 0])):
        rows = np.flatnonzero(evidence.rounds == number)
        axes.axvspan(
            rows[0] + 0.5, rows[-1] + 1.5, color="#eef1f5", linewidth=0, label=None if k else "certificate"
        )
    axes.set_xlim(0, len(evidence.x) + 1)


def _best(result: Result, evidence: Evidence, f: Array, axes: Axes) -> None:
    """`f` is NaN where a call is infeasible."""
    objective, calls = result.study.problem.objectives[0], np.arange(1, len(f) + 1)
    _shade_rounds(evidence, axes)
    if f.shape[1] == 1:
        rows, best = some(len(f)), np.fmin.accumulate(f[:, 0])
        dots(axes, calls[rows], objective.sign * f[rows, 0], GREY, "call", markersize=3, markeredgewidth=0)
        axes.plot(calls, objective.sign * best, color=BLUE, drawstyle="steps-post", label="best so far")
        low, high = (
            np.nanmin(f),
            max(np.nanquantile(f[: max(len(f) // 4, np.isnan(best).sum() + 10)], 0.7), np.nanmax(best)),
        )
        if high > low:
            axes.set_ylim(
                *np.sort(objective.sign * (np.array([low, high]) + 0.06 * (high - low) * np.array([-1, 1])))
            )
        titled(
            axes,
            "calls",
            result.study.caption(objective.text) + ", smoothed" * result.study.noisy,
            legend=True,
        )
        return
    front = f[nondominated(f)]
    z = (f - front.min(axis=0)) / np.where(np.ptp(front, axis=0) > 0, np.ptp(front, axis=0), 1)
    stops, volumes = np.unique(np.geomspace(1, len(f), 60).round().astype(int)), []
    for stop in stops:
        own = z[:stop][nondominated(z[:stop])]
        volumes.append(moocore.hypervolume(own[thin(own, 200)], ref=[1.1] * f.shape[1]) if len(own) else 0)
    axes.plot(stops, 100 * np.maximum.accumulate(volumes) / max(volumes), color=BLUE, drawstyle="steps-post")
    titled(axes, "calls", "hypervolume, % of final", legend=True)


def _surprise(evidence: Evidence, errors: Array, axes: Axes) -> None:
    rows = some(len(errors))
    _shade_rounds(evidence, axes)
    dots(axes, rows + 1, np.log10(np.maximum(errors[rows], 1e-10)), BLUE, markersize=3, markeredgewidth=0)
    powers_of_ten(axes.yaxis)
    titled(axes, "calls", "prediction error, share of range", legend=True)


def progress(result: Result) -> list[Panel]:
    evidence, problem, panels = _evidence(result), result.study.problem, []
    m = len(problem.objectives)
    if evidence.ok.any() and not problem.statistics and m <= 5:
        y = result.surrogate.mean(evidence.x) if result.study.noisy and result.surrogate else evidence.y
        terms = problem.terms(evidence.x, y)
        slack = 0.01 * central_range(terms[:, m:]) * problem.equalities
        met = (np.where(problem.equalities, np.abs(terms[:, m:]), terms[:, m:]) <= slack).all(axis=1)
        met &= (
            evidence.ok & np.isfinite(terms).all(axis=1) & (problem.exact_breach(evidence.x) <= 0).all(axis=1)
        )
        if met.any():
            f = np.where(met[:, None], terms[:, :m], np.nan)
            panels.append(Panel("The best feasible calls so far", partial(_best, result, evidence, f)))
    errors = np.max(np.abs(evidence.y - evidence.expected) / (central_range(evidence.y) + 1e-300), axis=1)
    if np.isfinite(errors).any():
        panels.append(
            Panel("How far each call was from its prediction", partial(_surprise, evidence, errors))
        )
    return panels


def _matrix(names: list[str], matrix: Array, axes: Axes) -> None:
    places = np.arange(len(names))
    axes.pcolormesh(
        np.append(places, len(names)) - 0.5,
        np.append(places, len(names)) - 0.5,
        matrix,
        cmap="RdBu_r",
        vmin=-1.4,
        vmax=1.4,
    )
    for (i, j), value in np.ndenumerate(matrix):
        axes.text(j, i, f"{round(value, 2) + 0:.2f}", ha="center", va="center", fontsize=8)
    axes.set_xticks(
        places, [short(name, (72 if len(names) > 5 else 32) // len(names)) for name in names], fontsize=8
    )
    axes.set_yticks(places, [short(name, 9) for name in names], fontsize=8)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def correlation(result: Result) -> list[Panel]:
    """Over the first sample, which fills the space. Of many columns, the outputs and the inputs that they follow most."""
    evidence, problem = _evidence(result), result.study.problem
    table, names = (
        np.hstack([evidence.x, evidence.y])[evidence.initial],
        [*(v.name for v in problem.variables), *problem.outputs],
    )
    if len(table) < 4:
        return []
    numeric = [not v.categorical for v in problem.variables] + [True] * len(problem.outputs)
    columns = np.flatnonzero((np.ptp(table, axis=0) > 0) & numeric)
    if len(columns) < 2:
        return []
    matrix, outputs = (
        np.corrcoef((table / np.abs(table).max(axis=0).clip(1e-300))[:, columns].T),
        columns >= len(problem.variables),
    )
    weight = np.abs(matrix[:, outputs]).max(axis=1, initial=0) * (np.cumsum(outputs) <= MOST_PANELS // 2)
    kept = np.sort(np.argsort(-weight, kind="stable")[:MOST_PANELS])
    draw = partial(_matrix, [names[j] for j in columns[kept]], matrix[np.ix_(kept, kept)])
    return [Panel("Correlations over the first sample", draw, len(kept) > 5, max(2.9, 1 + 0.3 * len(kept)))]


def _failed(result: Result, evidence: Evidence, columns: list[int], axes: Axes) -> None:
    names = [result.study.problem.variables[j].name for j in columns] + ["call"]
    table = np.column_stack([evidence.x[:, columns], np.arange(1, len(evidence.x) + 1)])
    for rows, colour, label, marker in (
        (evidence.ok, GREY, "gave a value", "o"),
        (~evidence.ok, RED, "failed", "x"),
    ):
        own = table[rows][some(int(rows.sum()))]
        dots(axes, own[:, 0], own[:, 1], colour, label, marker=marker, markersize=4.5)
    mark_categories(result, axes, *names[:2])
    titled(axes, result.study.caption(names[0]), result.study.caption(names[1]), legend=True)


def failures(result: Result) -> list[Panel]:
    """In the variables that best tell the failures from the rest."""
    evidence = _evidence(result)
    if evidence.ok.all():
        return []
    spread = evidence.x.std(axis=0)
    apart = np.abs(evidence.x[~evidence.ok].mean(axis=0) - evidence.x.mean(axis=0)) / np.where(
        spread > 0, spread, np.inf
    )
    columns = sorted(np.argsort(-apart - (spread > 0), kind="stable")[:2].tolist())
    return [Panel("Where the model failed", partial(_failed, result, evidence, columns))]
