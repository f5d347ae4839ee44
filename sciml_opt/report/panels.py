"""A plot is a list of panels. The report draws each on its own, and `plot` lays them out in one figure."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sciml_opt.arrays import Array, Index

BLUE, ORANGE, GREY, RED, INK = "#1f5fa8", "#d97706", "#c3c9d1", "#c0322b", "#39424e"
# The most panels in one plot, and the most points of one kind in a panel.
MOST_PANELS, MOST_POINTS = 12, 800
_STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "sciml_opt",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8b949e",
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.use_mathtext": False,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.0,
}


@dataclass(frozen=True)
class Panel:
    description: str
    draw: Callable[[Axes], Any]
    wide: bool = False
    height: float = 2.9


def short(text: object, most: int = 42) -> str:
    whole = " ".join(str(text).split())
    return whole if len(whole) <= most else f"{whole[: most - 1]}…"


def some(count: int) -> Index:
    """Evenly spaced rows, where there are too many to draw."""
    return np.unique(np.linspace(0, count - 1, min(count, MOST_POINTS)).astype(int))


def dots(
    axes: Axes, x: Any, y: Any, colour: str, label: str = "", rows: Sequence[int] | Index = (), **style: Any
) -> None:
    """`rows` are the points' places in the table of designs, which the page shows on hover."""
    if len(x):
        gid = "rows-" + "-".join(map(str, rows)) if len(rows) else None
        defaults: dict[str, Any] = {"marker": "o", "markersize": 3.5, "markeredgewidth": 0.9}
        axes.plot(x, y, linestyle="none", color=colour, label=label or None, gid=gid, **defaults | style)


def titled(axes: Axes, x: str, y: str, legend: bool = False) -> None:
    axes.set_xlabel(short(x))
    axes.set_ylabel(short(y, 36))
    if legend and axes.get_legend_handles_labels()[0]:
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2, borderpad=0, handlelength=1.1
        )


def powers_of_ten(axis: Any) -> None:
    """For values that were plotted as logarithms. A true log axis needs the slow formula renderer."""
    axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{10**value:.2g}"))


def bars(axes: Axes, names: Sequence[str], values: Array, title: str, inner: Array | None = None) -> None:
    """Each name stands above its bar, so that a long one needs no margin."""
    places = -np.arange(len(names))
    axes.barh(places, values, 0.36, color=BLUE if inner is None else GREY, label="with interactions")
    if inner is not None:
        axes.barh(places, inner, 0.36, color=BLUE, label="alone")
    for place, name in zip(places, names, strict=True):
        axes.text(0.01, place + 0.23, short(name), transform=axes.get_yaxis_transform(), va="bottom")
    axes.set(yticks=[], ylim=(0.5 - len(names), 0.8))
    titled(axes, title, "", inner is not None)


def bar_height(count: int) -> float:
    return 1.0 + 0.36 * max(count, 2)


def wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(short(text, 2 * width), width))


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """The settings are put back on the way out. The browser has glyphs that matplotlib's font lacks."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        yield


def _draw(panel: Panel, axes: Axes) -> None:
    axes.locator_params(nbins=8 if panel.wide else 5)
    panel.draw(axes)


def svg(panel: Panel) -> str:
    """With fixed margins, as fitting them takes longer than the drawing."""
    width, height, text = 7.6 if panel.wide else 3.7, panel.height, io.StringIO()
    with styled():
        figure = Figure(figsize=(width, height))
        _draw(panel, figure.add_axes((0.78 / width, 0.52 / height, 1 - 0.98 / width, 1 - 0.86 / height)))
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]


def figure_of(panels: Sequence[Panel]) -> Figure:
    columns = min(len(panels), 1 if any(panel.wide for panel in panels) else 3)
    rows, width = math.ceil(len(panels) / columns), 7.6 if columns == 1 and panels[0].wide else 3.9
    with styled():
        figure = Figure(
            figsize=(width * columns, max(panel.height for panel in panels) * rows), layout="constrained"
        )
        for k, panel in enumerate(panels):
            _draw(panel, figure.add_subplot(rows, columns, k + 1))
    return figure
