"""The returned designs, and the near-optimal region round them."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from sciml_opt.arrays import Array
from sciml_opt.report.panels import BLUE, GREY, INK, MOST_PANELS, ORANGE, Panel, dots, short, titled, wrapped
from sciml_opt.study.result import Design, Result


def _column(result: Result, designs: Sequence[Design], name: str) -> Array:
    variable = next((v for v in result.study.problem.variables if v.name == name), None)
    return np.array(
        [variable.code(d.variables[name]) if variable else d.objectives[name] for d in designs], dtype=float
    )


def _groups(result: Result) -> list[tuple[list[int], str, str, dict[str, Any]]]:
    measured = [design.verified or design.replicates > 0 for design in result.designs]
    return [
        (
            [k for k, known in enumerate(measured) if not known],
            ORANGE,
            "predicted",
            {"markerfacecolor": "white"},
        ),
        (
            [k for k, known in enumerate(measured) if known],
            BLUE,
            "replicated" if result.study.noisy else "verified",
            {},
        ),
    ]


def mark_categories(result: Result, axes: Axes, *names: str) -> None:
    for name, axis in zip(names, (axes.xaxis, axes.yaxis), strict=True):
        for variable in (v for v in result.study.problem.variables if v.name == name and v.categorical):
            room = max(36 // len(variable.values), 3) if axis is axes.xaxis else 7
            axis.set_ticks(
                range(len(variable.values))[:12], [short(value, room) for value in variable.values[:12]]
            )


def _pair(result: Result, a: str, b: str, wide: bool, axes: Axes) -> None:
    near = result.region[: 600 if wide else 300]
    dots(
        axes,
        _column(result, near, a),
        _column(result, near, b),
        GREY,
        "near-optimal",
        markersize=2.5,
        markeredgewidth=0,
    )
    size = 8 if len(result.designs) == 1 else 5 if wide else 3.5
    for rows, colour, label, style in _groups(result):
        own = [result.designs[k] for k in rows]
        dots(
            axes,
            _column(result, own, a),
            _column(result, own, b),
            colour,
            label,
            rows,
            markersize=size,
            **style,
        )
    others = result.minima if len(result.minima) > 1 else ()
    dots(
        axes, _column(result, others, a), _column(result, others, b), INK, "minima", marker="x", markersize=6
    )
    mark_categories(result, axes, a, b)
    titled(axes, result.study.caption(a), result.study.caption(b), legend=True)


def _parallel(result: Result, names: list[str], axes: Axes) -> None:
    f = np.column_stack([_column(result, result.designs, name) for name in names])
    low, high, places = f.min(axis=0), f.max(axis=0), np.arange(len(names))
    heights = (f - low) / np.where(high > low, high - low, 1)
    for rows, colour, label, _ in _groups(result):
        if rows:
            lines = LineCollection(
                [np.column_stack([places, heights[k]]) for k in rows],
                colors=colour,
                linewidths=0.9,
                alpha=0.55,
            )
            lines.set(gid="rows-" + "-".join(map(str, rows)), label=label)
            axes.add_collection(lines)
    axes.vlines(places, 0, 1, color=INK, linewidth=1)
    for place in range(len(names)):
        axes.text(place, -0.02, f"{low[place]:.4g}", ha="center", va="top")
        axes.text(place, 1.02, f"{high[place]:.4g}", ha="center", va="bottom")
    axes.set_xticks(places, [wrapped(result.study.caption(name), 72 // len(names)) for name in names])
    axes.set(yticks=[], ylim=(-0.1, 1.1), xlim=(-0.25, len(names) - 0.75))
    axes.spines[:].set_visible(False)
    titled(axes, "", "", legend=True)


def _panels(result: Result, pairs: list[tuple[str, str]], wide: bool = False) -> list[Panel]:
    return [
        Panel(f"{b} against {a}", partial(_pair, result, a, b, wide), wide, 4.2 if wide else 2.9)
        for a, b in pairs[:MOST_PANELS]
    ]


def front(result: Result) -> list[Panel]:
    names = [objective.text for objective in result.study.problem.objectives]
    if len(names) < 2 or not result.designs:
        return []
    if len(names) == 2:
        return _panels(result, [(names[0], names[1])], wide=True)
    parallel = Panel(
        "Each design as a line across the objectives", partial(_parallel, result, names), True, 3.8
    )
    return [
        parallel,
        *_panels(
            result, list(itertools.combinations(names, 2) if len(names) < 5 else itertools.pairwise(names))
        ),
    ]


def region(result: Result) -> list[Panel]:
    """In design space, the variables two at a time; with one objective, that too against each of the first few."""
    problem = result.study.problem
    names, first = [v.name for v in problem.variables if v.chosen and not v.fixed], problem.objectives[0].text
    if not (result.region or len(result.designs) > 1):
        return []
    pairs = (
        [(a, b) for a, b in zip(names[::2], [*names[1::2], names[0]], strict=False) if a != b]
        if names
        else []
    )
    pairs += [(name, first) for name in names[: 2 if len(problem.objectives) == 1 else 1] if name != first]
    return _panels(result, pairs)
