"""The reports on a study and on a fit: each one HTML file that needs no network."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from sciml_opt.certification.certificate import percent
from sciml_opt.files import write_whole
from sciml_opt.problem.study import versions
from sciml_opt.report import summary
from sciml_opt.report.fit import scores
from sciml_opt.report.panels import svg
from sciml_opt.report.plots import OF_RESULT, OF_SURROGATE
from sciml_opt.report.plots.evidence import sampled
from sciml_opt.report.plots.scatter import moment_table
from sciml_opt.report.stored import FORMAT
from sciml_opt.study.result import Result
from sciml_opt.surrogates.surrogate import Surrogate


def _render(template: str, caption: Callable[[str], str] = str, **values: Any) -> str:
    loader = jinja2.PackageLoader("sciml_opt.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"number": summary.number, "percent": percent, "svg": svg, "caption": caption}
    return environment.get_template(template).render(format=FORMAT, **values)


def report_html(result: Result) -> str:
    study, model, checks = result.study, result.surrogate, []
    plots = {name: draw(result) for name, draw in OF_RESULT.items()}
    # Fresh calls say more about the surrogate than its own rows do.
    wanted = ("ranking", "trials") if plots["parity"] else ("held_out", "ranking", "trials")
    plots |= {name: draw(model) if model and name in wanted else [] for name, draw in OF_SURROGATE.items()}
    if certificate := sampled(result):
        columns = (
            certificate.tolerance,
            np.abs(certificate.errors).max(axis=0),
            certificate.mae,
            certificate.rb,
        )
        checks = [
            row
            for row in zip(certificate.names, *map(np.atleast_1d, columns), strict=True)
            if row[1] < np.inf
        ]
    return _render(
        "study.html.jinja",
        study.caption,
        result=result,
        study=study,
        certificate=result.certificate if result.designs else None,
        summary=summary,
        checks=checks,
        table=result.table(),
        moments=moment_table(result),
        plots=plots,
        model=model,
        scores=scores(model) if model else {},
        stated=study.text
        or json.dumps(
            {k: v for k, v in study.record()["given"].items() if v not in (None, [])},
            indent=1,
            ensure_ascii=False,
        ),
        versions=study.versions or versions(),
    )


def write_fit_report(model: Surrogate, saved: Path, notes: Sequence[str]) -> Path:
    """Beside the saved model, under its name."""
    plots, path = (
        {name: draw(model) for name, draw in OF_SURROGATE.items()},
        saved.with_name(f"{saved.stem}.report.html"),
    )
    values: dict[str, Any] = {
        "model": model,
        "scores": scores(model),
        "plots": plots,
        "notes": [*notes, *model.notes],
    }
    write_whole(path, _render("fit.html.jinja", name=saved.name, versions=versions(), **values))
    return path
