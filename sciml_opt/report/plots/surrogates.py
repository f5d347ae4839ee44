"""A surrogate on its own: its held-out predictions, its inputs' weights, and how it was chosen."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from sciml_opt.report.panels import (
    BLUE,
    GREY,
    MOST_PANELS,
    Panel,
    bar_height,
    bars,
    dots,
    powers_of_ten,
    titled,
)
from sciml_opt.report.plots.evidence import draw_parity
from sciml_opt.surrogates.surrogate import Surrogate
from sciml_opt.tuning.hyperband import Trial


def held_out(model: Surrogate) -> list[Panel]:
    errors, panels = model.held_out().errors.reshape(model.y.shape), []
    for name, y, error in zip(model.outputs[:MOST_PANELS], model.y.T, errors.T, strict=False):
        rows = np.isfinite(error)
        panels.append(
            Panel(
                f"Held-out predictions of {name}",
                partial(draw_parity, name, y[rows], (y - error)[rows], np.inf),
            )
        )
    return panels


def importance(model: Surrogate) -> list[Panel]:
    shares, panels = model.importance(), []
    names, table = np.array(list(shares)), np.reshape(list(shares.values()), (len(shares), -1))
    for output, own in zip(model.outputs[:MOST_PANELS], table.T, strict=False):
        order = np.argsort(-own, kind="stable")[:12]
        draw = partial(
            bars, names=names[order].tolist(), values=own[order], title=f"share of the effect on {output}"
        )
        panels.append(Panel(f"The inputs' importance for {output}", draw, height=bar_height(len(order))))
    return panels


def ranking(model: Surrogate) -> list[Panel]:
    panels = []
    for output, own in zip(model.outputs[:MOST_PANELS], model.models, strict=False):
        if len(own.ranking) > 1:
            names = [name + f", weight {weight:.0%}" * bool(weight) for name, _, weight in own.ranking]
            draw = partial(
                bars,
                names=names,
                values=np.array([row[1] for row in own.ranking]),
                title=f"held-out RMSE of {output}",
            )
            panels.append(
                Panel(f"The surrogates that were tried for {output}", draw, height=bar_height(len(names)))
            )
    return panels


def _trials(output: str, found: tuple[Trial, ...], axes: Axes) -> None:
    table = np.log10([[trial.stop, max(trial.loss, 1e-300)] for trial in found])
    candidates, finite = np.array([trial.candidate for trial in found]), np.isfinite(table[:, 1])
    dots(axes, table[finite, 0], table[finite, 1], GREY, "trial", markeredgewidth=0)
    best = candidates[np.lexsort((table[:, 1], -table[:, 0]))[0]]
    axes.plot(
        *table[finite & (candidates == best)].T, "o-", color=BLUE, markersize=4, label="best at the end"
    )
    stops = sorted({trial.stop for trial in found})
    axes.set_xticks(np.log10(stops), [str(stop) for stop in stops])
    powers_of_ten(axes.yaxis)
    titled(axes, f"training spent on {output}", "held-out loss", legend=True)


def trials(model: Surrogate) -> list[Panel]:
    pairs = zip(model.outputs[:MOST_PANELS], model.models, strict=False)
    return [
        Panel(f"Hyperband's trials for {output}", partial(_trials, output, own.trials))
        for output, own in pairs
        if own.trials
    ]
