"""What the certificate's fresh calls showed."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from sciml_opt.arrays import Array
from sciml_opt.certification.certificate import Certificate, Interval, Verdict
from sciml_opt.report.panels import (
    BLUE,
    INK,
    MOST_PANELS,
    ORANGE,
    RED,
    Panel,
    bar_height,
    dots,
    short,
    some,
    titled,
)
from sciml_opt.study.result import Result

_ALLOWED = "#dff1e4"


def sampled(result: Result) -> Certificate | None:
    """The certificate, where its calls are to be read one by one. Under noise only their means are."""
    certificate = result.certificate
    return (
        certificate
        if certificate is not None and len(certificate.errors) and not result.study.noisy
        else None
    )


def _rows(axes: Axes, names: list[str], title: str) -> None:
    for k, name in enumerate(names):
        axes.text(0.005, 0.25 - k, short(name, 80), transform=axes.get_yaxis_transform(), va="bottom")
    axes.set(yticks=[], ylim=(0.5 - len(names), 0.8))
    axes.set_xlabel(title)


def _errors(names: list[str], ratios: Array, axes: Axes) -> None:
    heights = np.random.default_rng(0).uniform(-0.17, 0.17, ratios.shape) - np.arange(len(names))
    missed, shown = np.abs(ratios) > 1, np.clip(ratios, -3, 3)
    axes.axvspan(-1, 1, color=_ALLOWED, linewidth=0)
    dots(axes, shown[~missed], heights[~missed], BLUE, markersize=3, alpha=0.6, markeredgewidth=0)
    dots(axes, shown[missed], heights[missed], RED, marker="x", markersize=6)
    reach = max(np.abs(shown).max() + 0.1, 1.3)
    axes.set_xlim(-reach, reach)
    _rows(
        axes,
        names,
        "rigorous minus predicted, in tolerances" + " (cut off at 3)" * bool((np.abs(ratios) > 3).any()),
    )


def errors(result: Result) -> list[Panel]:
    if (certificate := sampled(result)) is None:
        return []
    ratios = (certificate.errors / certificate.tolerance)[some(len(certificate.errors))]
    worst = np.sort(np.argsort(-np.abs(ratios).max(axis=0), kind="stable")[:MOST_PANELS])
    names = [result.study.caption(certificate.names[k]) for k in worst]
    return [
        Panel(
            "Each fresh call's error beside the tolerance",
            partial(_errors, names, ratios[:, worst]),
            True,
            bar_height(len(names)) + 0.3,
        )
    ]


def _intervals(found: list[Interval], axes: Axes) -> None:
    axes.axvspan(-1, 1, color=_ALLOWED, linewidth=0)
    for k, own in enumerate(found):
        ends = np.clip(
            (np.array([own.lower, own.upper]) - (own.most + own.least) / 2) * 2 / (own.most - own.least),
            -3,
            3,
        )
        colour = {Verdict.PASSED: BLUE, Verdict.FAILED: RED}.get(own.verdict, ORANGE)
        axes.plot(ends, [-k, -k], color=colour, linewidth=2.5, marker="|", markersize=9)
    axes.axvline(0, color=INK, linewidth=0.6)
    _rows(
        axes, [own.term for own in found], "where the rigorous value lies, in tolerances from the prediction"
    )


def intervals(result: Result) -> list[Panel]:
    found = [
        own
        for own in (result.certificate.intervals if result.certificate else ())
        if 0 < own.most - own.least < np.inf
    ]
    draw = partial(_intervals, found[:20])
    return (
        [Panel("Each interval beside its tolerance", draw, True, bar_height(len(found[:20])))]
        if found
        else []
    )


def draw_parity(name: str, rigorous: Array, predicted: Array, tolerance: float, axes: Axes) -> None:
    rows = some(len(rigorous))
    x, y = rigorous[rows], predicted[rows]
    missed = np.abs(x - y) > tolerance
    if len(finite := x[np.isfinite(x)]):
        ends = np.array([finite.min(), finite.max()])
        axes.plot(ends, ends, color=INK, linewidth=0.7)
        if tolerance < np.inf:
            axes.fill_between(ends, ends - tolerance, ends + tolerance, color=_ALLOWED, linewidth=0)
    dots(axes, x[~missed], y[~missed], BLUE, markersize=3, markeredgewidth=0)
    dots(axes, x[missed], y[missed], RED, marker="x", markersize=6)
    titled(axes, name, "predicted")


def parity(result: Result) -> list[Panel]:
    if (certificate := sampled(result)) is None:
        return []
    columns = zip(
        certificate.names, certificate.observed.T, certificate.predicted.T, certificate.tolerance, strict=True
    )
    return [
        Panel(
            f"Predicted against rigorous {name}",
            partial(draw_parity, f"rigorous {result.study.caption(name)}", *own),
        )
        for name, *own in columns
        if own[2] < np.inf
    ][:MOST_PANELS]
