"""The report's figures. They use no pyplot and no global style."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sciml_opt.arrays import Array
from sciml_opt.study.result import Design, Result

BLUE, ORANGE, GREY, RED = "#1f5fa8", "#e08a1e", "#c3c9d1", "#c0322b"


def _panels(count: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return figure, panels


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x, parse_math=False)
    axes.set_ylabel(y, parse_math=False)


def front(result: Result) -> Figure:
    """Each pair of objectives, over the near-optimal region."""
    names = [objective.text for objective in result.study.problem.objectives]
    pairs = list(itertools.combinations(names, 2) if len(names) <= 4 else itertools.pairwise(names))
    figure, panels = _panels(len(pairs), (7.5, 4.4) if len(pairs) == 1 else (3.4, 3.4))
    groups: list[tuple[str, Sequence[Design], dict[str, object]]] = [
        ("near-optimal, predicted", result.region[:600], {"color": GREY, "markersize": 2.5}),
        (
            "design, predicted",
            [d for d in result.designs if not d.verified],
            {"color": ORANGE, "fillstyle": "none"},
        ),
        ("design, verified", [d for d in result.designs if d.verified], {"color": BLUE}),
    ]
    for axes, (a, b) in zip(panels, pairs, strict=True):
        for label, designs, style in groups:
            if designs:
                x, y = ([design.objectives[name] for design in designs] for name in (a, b))
                axes.plot(x, y, "o", label=label, **{"markersize": 4} | style)  # type: ignore[arg-type]
        _label(axes, a, b)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def parity(names: Sequence[str], rigorous: Array, predicted: Array, tolerance: Array | None) -> Figure:
    """Predicted against rigorous values, one panel for each quantity, with misses marked."""
    figure, panels = _panels(len(names), (3.4, 3.2))
    for k, (axes, name) in enumerate(zip(panels, names, strict=True)):
        x, y = rigorous[:, k], predicted[:, k]
        missed = np.abs(x - y) > (np.inf if tolerance is None else tolerance[k])
        if len(finite := x[np.isfinite(x)]):
            ends = np.array([finite.min(), finite.max()])
            axes.plot(ends, ends, color="#555", linewidth=0.8)
            if tolerance is not None:
                axes.fill_between(ends, ends - tolerance[k], ends + tolerance[k], color=GREY, linewidth=0)
        axes.plot(x[~missed], y[~missed], "o", color=BLUE, markersize=3)
        axes.plot(x[missed], y[missed], "x", color=RED, markersize=7)
        axes.set_title(name, fontsize=11, parse_math=False)
        _label(axes, "rigorous", "predicted")
    return figure
