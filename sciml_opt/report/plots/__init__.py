"""Every plot by name. Each takes a result or a surrogate, and has no panels where it does not apply."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from sciml_opt.errors import InputError, suggest
from sciml_opt.report.panels import Panel, figure_of, styled
from sciml_opt.report.plots import calls, designs, evidence, scatter, surrogates
from sciml_opt.study.result import Result
from sciml_opt.surrogates.surrogate import Surrogate

OF_RESULT: dict[str, Callable[[Result], list[Panel]]] = {
    "front": designs.front,
    "region": designs.region,
    "errors": evidence.errors,
    "intervals": evidence.intervals,
    "parity": evidence.parity,
    "correlation": calls.correlation,
    "progress": calls.progress,
    "failures": calls.failures,
    "distributions": scatter.distributions,
    "sobol": scatter.sobol,
}
OF_SURROGATE: dict[str, Callable[[Surrogate], list[Panel]]] = {
    "held_out": surrogates.held_out,
    "importance": surrogates.importance,
    "ranking": surrogates.ranking,
    "trials": surrogates.trials,
}


def plot(subject: Result | Surrogate, name: str, path: str | PathLike[str] | None = None) -> Figure:
    """One of the report's plots as a matplotlib figure, saved to `path` as PNG, SVG or PDF if that is given."""
    if not isinstance(subject, Result | Surrogate):
        raise InputError(f"plot takes a result or a surrogate, not a {type(subject).__name__}.")
    if path is not None and Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path} must end in .png, .svg or .pdf.")
    model = subject.surrogate if isinstance(subject, Result) else subject
    if isinstance(subject, Result) and name in OF_RESULT:
        panels = OF_RESULT[name](subject)
    elif name in OF_SURROGATE or name == "parity":
        panels = OF_SURROGATE.get(name, surrogates.held_out)(model) if model else []
    else:
        known = [*(OF_RESULT if isinstance(subject, Result) else ()), *OF_SURROGATE]
        raise InputError(
            f"There is no plot {name!r} of a {type(subject).__name__.lower()}. {suggest(name, known)}"
        )
    if not panels:
        raise InputError(f"This {type(subject).__name__.lower()} has nothing to show in the plot {name!r}.")
    figure = figure_of(panels)
    try:
        with styled():
            if path is not None:
                figure.savefig(path, dpi=200)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return figure
