"""A result in plain words."""

import textwrap
from collections.abc import Mapping

from sciml_opt.study.result import Design, Result

LIMITS = (
    "A certificate does not show that no better design exists elsewhere, "
    "or that the rigorous model matches reality."
)


def number(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in values.items())


def headline(result: Result) -> str:
    count, verified = len(result.designs), sum(design.verified for design in result.designs)
    if not count:
        return "No feasible design was found."
    if len(result.study.problem.objectives) == 1:
        return "Found the best design below" + (
            ", and evaluated it on the rigorous model." if verified else "."
        )
    return f"Found a front of {count} design{'s' * (count > 1)}, {verified} of them evaluated on the rigorous model."


def highlights(result: Result) -> dict[str, Design]:
    """The best design in each objective."""
    return {
        f"{'Lowest' if o.sign > 0 else 'Highest'} {o.text}": min(
            result.designs, key=lambda d: o.sign * d.objectives[o.text]
        )
        for o in result.study.problem.objectives
        if result.designs
    }


def verdict(result: Result) -> str:
    if result.certificate is None:
        return "Certificate: none was asked for."
    return (
        f"Certificate: {result.certificate}"
        if result.designs
        else "Certificate: there is nothing to certify."
    )


def details(result: Result) -> list[str]:
    calls, lines = result.calls, []
    if violation := result.least_violation:
        broken = "; ".join(f"{text} by {number(amount)}" for text, amount in violation.constraints.items())
        lines.append(
            f"The closest was {pairs(violation.variables)}, which breaks {broken or 'the goal: it is not finite there'}."
        )
    lines.append(result.stopped.explanation)
    lines.append(
        f"Calls: {calls.total} of a budget of {result.study.run.budget} "
        f"({calls.search} to search, {calls.certificate} to certify)."
    )
    if calls.total > result.study.run.budget:
        lines.append("An earlier run with a larger budget made them; this one made none.")
    if calls.failed:
        reason, count = next(iter(result.failures.items()))
        lines.append(f"{calls.failed} of them failed. Most often ({count}): {reason}")
    return [*lines, *result.notes]


def summary(result: Result) -> str:
    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(
            text, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )

    lines = [headline(result)]
    for title, design in highlights(result).items():
        lines.append(f"  {title} ({'verified' if design.verified else 'predicted'})")
        lines += [
            wrapped(pairs(values), "    ")
            for values in (design.variables, {**design.objectives, **design.outputs})
        ]
    lines += ["", wrapped(verdict(result))]
    if result.certificate is not None and result.designs:
        checked = zip(result.certificate.names, result.certificate.tolerance, strict=True)
        lines.append(
            wrapped(
                "Tolerances: "
                + ", ".join(f"{name} within {size:.3g}" for name, size in checked if size < float("inf"))
                + "."
            )
        )
        lines += [wrapped(f"{interval}.", "  ") for interval in result.certificate.intervals]
        lines += [wrapped(result.certificate.assumption)] * bool(result.certificate.intervals)
        lines += [wrapped(LIMITS)] * result.certificate.passed
    return "\n".join([*lines, "", *map(wrapped, details(result))])
