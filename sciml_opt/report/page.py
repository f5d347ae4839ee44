"""report.html: one file that needs no network."""

import base64
import io
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from sciml_opt.certification.certificate import percent
from sciml_opt.report import plots, summary
from sciml_opt.report.tables import FORMAT, design_table
from sciml_opt.study.result import Result

_MOST_PANELS = 12


def _image(figure: Figure) -> dict[str, Any]:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return {"src": source, "width": round(figure.get_figwidth() * 92)}


def _parity(result: Result) -> tuple[Figure | None, bool]:
    """The plot, and whether it shows fresh certificate calls rather than leave-one-out predictions."""
    certificate, surrogate, some = result.certificate, result.surrogate, slice(_MOST_PANELS)
    if certificate is not None and len(certificate.errors):
        return plots.parity(
            certificate.names[some], certificate.observed, certificate.predicted, certificate.tolerance
        ), True
    if surrogate is None:
        return None, False
    return plots.parity(
        surrogate.outputs[some], surrogate.y, surrogate.y - surrogate.held_out().errors, None
    ), False


def report_html(result: Result) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sciml_opt.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"number": summary.number, "percent": percent}
    certificate, (parity, fresh) = result.certificate, _parity(result)
    checks = []
    if certificate is not None and len(certificate.errors):
        columns = (
            certificate.tolerance,
            np.abs(certificate.errors).max(axis=0),
            certificate.mae,
            certificate.rb,
        )
        checks = list(zip(certificate.names, *map(np.atleast_1d, columns), strict=True))
    several = len(result.study.problem.objectives) > 1 and result.designs
    return environment.get_template("report.html.jinja").render(
        result=result,
        certificate=certificate if result.designs else None,
        headline=summary.headline(result),
        details=summary.details(result),
        limits=summary.LIMITS,
        checks=checks,
        table=design_table(result, result.designs),
        front=_image(plots.front(result)) if several else None,
        parity=parity and _image(parity),
        fresh=fresh,
        version=version("sciml-opt"),
        format=FORMAT,
    )


def write_fit_report(model, out, notes):
    return out
