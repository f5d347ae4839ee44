"""A robust design under its scatter. On a front, the first design stands for all."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from sciml_opt.arrays import Array
from sciml_opt.problem.variables import Variable
from sciml_opt.report.panels import BLUE, MOST_PANELS, RED, Panel, bar_height, bars, titled
from sciml_opt.robustness.moments import sobol_indices
from sciml_opt.robustness.uncertainty import Uncertainty
from sciml_opt.sampling.marginals import quasi_uniform
from sciml_opt.study.result import Result


def _centre(result: Result) -> Array:
    design = result.designs[0].variables
    return np.array(
        [v.code(design[v.name]) if v.chosen else v.ends[0] for v in result.study.problem.variables]
    )


def _drawn(result: Result) -> tuple[Array, Array] | None:
    """Points from the scatter, or from the box where the goal has only worst cases; and the outputs predicted there."""
    problem = result.study.problem
    if not (problem.statistics and result.designs and result.surrogate):
        return None
    uncertainty, x = Uncertainty(problem), _centre(result)
    if "scatter" not in problem.kinds:
        x = uncertainty.shifted(x, 2 * np.random.default_rng(0).random((8_192, len(uncertainty.boxed))) - 1)
    if problem.kinds != ("box",):
        x = uncertainty.scattered(
            x, uncertainty.correlated(ndtri(quasi_uniform(8_192, len(uncertainty.random))))
        )
    return x, result.surrogate.mean(x)


def moment_table(result: Result) -> list[tuple[str, float, float, float]]:
    """Each moment as reported, by sampling the surrogate, and from the certificate's plain rigorous draws."""
    problem, certificate, rows = result.study.problem, result.certificate, []
    if "scatter" not in problem.kinds or (drawn := _drawn(result)) is None:
        return []
    samples = [problem.values(*drawn)]
    if certificate and problem.kinds == ("scatter",) and len(result.designs) == 1:
        count = sum(finding.drawn for finding in certificate.sets.values())
        samples += [problem.values(certificate.x[:count], certificate.observed[:count])] * (count > 9)
    for statistic in (s for s in problem.statistics if s.over == "scatter"):
        measure = np.mean if statistic.kind == "mean" else partial(np.std, ddof=1)
        found = [float(measure(statistic.inner(values))) for values in samples] + [np.nan]
        rows.append((statistic.name, result.designs[0].outputs[statistic.name], found[0], found[1]))
    return rows


def _limits(result: Result, output: str) -> list[float]:
    """For each constraint on this output's statistics alone, the value at which it would just hold with no scatter."""
    problem, found = result.study.problem, []
    for constraint in problem.constraints:
        own = [s for s in problem.statistics if s.name in constraint.names]
        if len(own) == len(set(constraint.names)) and {leaf.bare for s in own for leaf in s.leaves} - {
            None
        } == {output}:
            levels = np.array([0.0, 1.0, 3.0])
            inner = {s.name: levels * (s.kind != "std") for s in own}
            at_zero, at_one, at_three = constraint.residual(inner).tolist()
            if at_one != at_zero and np.isclose(at_three - at_zero, 3 * (at_one - at_zero)):
                found.append(at_zero / (at_zero - at_one))
    return found


def _histogram(name: str, values: Array, limits: list[float], axes: Axes) -> None:
    low, high = np.quantile(values, [0.0005, 0.9995])
    counts, edges = np.histogram(
        values, 40, (low, high) if high - low > 1e-9 * abs(high) else (low - 1, high + 1)
    )
    axes.stairs(100 * counts / len(values), edges, fill=True, color=BLUE, alpha=0.75)
    for limit in limits:
        beyond = min(np.mean(values > limit), np.mean(values < limit))
        axes.axvline(limit, color=RED, label=f"limit; {beyond:.2%} beyond")
    titled(axes, name, "% of draws", legend=True)


def distributions(result: Result) -> list[Panel]:
    drawn, study = _drawn(result), result.study
    return [
        Panel(
            f"The distribution of {name}",
            partial(_histogram, study.caption(name), values, _limits(result, name)),
        )
        for name, values in zip(
            study.problem.outputs[:MOST_PANELS], drawn[1].T if drawn else (), strict=False
        )
    ]


@dataclass(frozen=True)
class _Scatter:
    """A variable's scatter at one design, with as much of a scipy distribution as `sobol_indices` asks for."""

    variable: Variable
    centre: Array
    pdf = cdf = ccdf = None

    def icdf(self, p: Array) -> Array:
        return self.variable.scattered(self.centre, ndtri(p).clip(-8, 8))

    def iccdf(self, p: Array) -> Array:
        return self.variable.scattered(self.centre, -ndtri(p).clip(-8, 8))


def sobol(result: Result) -> list[Panel]:
    """They are defined for independent inputs only."""
    problem = result.study.problem
    random = [j for j, variable in enumerate(problem.variables) if variable.law]
    if len(random) < 2 or problem.mixing is not None or not (result.designs and result.surrogate):
        return []
    inputs: list[Any] = [
        _Scatter(v, np.array(code)) if v.law else v.value(code) if v.categorical else code
        for v, code in zip(problem.variables, _centre(result).tolist(), strict=True)
    ]
    found, panels = sobol_indices(result.surrogate, inputs), []
    for k, output in enumerate(problem.outputs[:MOST_PANELS]):
        first, total = (
            np.nan_to_num(np.reshape(table, (len(inputs), -1))[:, k]) for table in (found.first, found.total)
        )
        order = sorted(random, key=lambda j: -total[j])[:10]
        names = [result.study.caption(problem.variables[j].name) for j in order]
        draw = partial(
            bars,
            names=names,
            values=total[order],
            title=f"share of the variance of {output}",
            inner=first[order],
        )
        panels.append(Panel(f"Sobol indices of {output}", draw, height=bar_height(len(order))))
    return panels
