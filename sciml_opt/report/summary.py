"""A result in plain words."""

import textwrap
from collections.abc import Mapping

from sciml_opt.certification.certificate import Certificate
from sciml_opt.study.result import Design, Result

LIMITS = "That no better design exists elsewhere, or that the rigorous model matches reality."


def number(value: object, digits: int = 6) -> str:
    if isinstance(value, bool) or value is None or value != value:
        return {True: "yes", False: "no"}.get(value, "")  # type: ignore[call-overload]
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def standing(design: Design) -> str:
    return (
        f"mean of {design.replicates} calls"
        if design.replicates
        else "verified"
        if design.verified
        else "predicted"
    )


def interval(design: Design, name: str) -> str:
    return "95% interval {:.5g} to {:.5g}".format(*design.intervals[name])


def tolerances(certificate: Certificate) -> str:
    checked = zip(certificate.names, certificate.tolerance, strict=True)
    parts = [f"{name} within {size:.3g}" for name, size in checked if size < float("inf")]
    return f"Tolerances: {', '.join(parts)}." if parts else ""


def next_step(result: Result) -> str:
    if not result.designs:
        if result.calls.failed == result.calls.total > 0:
            return "No call gave a value. Mend the model, or narrow the bounds to where it runs."
        return "Loosen a constraint, widen the bounds, or run it again with a larger budget."
    if result.certificate is None:
        return (
            "Before relying on it, remove calls = 0 from [certificate] and run it again in the same folder."
        )
    return result.certificate.advice


def pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in values.items())


def headline(result: Result) -> str:
    count, verified = len(result.designs), sum(design.verified for design in result.designs)
    if not count:
        return "No feasible design was found."
    if len(result.study.problem.objectives) == 1:
        origin = (
            ", and evaluated it on the rigorous model."
            if result.calls.total
            else ". It is a row of the table."
        )
        return "Found the best design below" + (origin if verified else ".")
    if not result.calls.total:
        return f"Found a front of {count} design{'s' * (count > 1)}, {verified} of them rows of the table."
    verified, how = (
        (sum(d.replicates > 0 for d in result.designs), "replicated")
        if result.study.noisy
        else (verified, "evaluated")
    )
    return (
        f"Found a front of {count} design{'s' * (count > 1)}, {verified} of them {how} on the rigorous model."
    )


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
        lines.append(f"  {title} ({standing(design)})")
        values = {**design.objectives, **design.outputs}
        lines.append(wrapped(pairs(design.variables), "    "))
        if design.intervals:
            lines += [
                f"    {name} = {number(value)}, {interval(design, name)}" for name, value in values.items()
            ]
        else:
            lines.append(wrapped(pairs(values), "    "))
    lines += ["", wrapped(verdict(result))]
    if (certificate := result.certificate) is not None and result.designs:
        lines.append(wrapped(tolerances(certificate)))
        lines += [wrapped(f"{own}.", "  ") for own in certificate.intervals]
        lines += [wrapped(certificate.assumption)] * bool(certificate.intervals)
        lines += [wrapped(f"Not shown: t{LIMITS[1:]}")] * certificate.passed
    return "\n".join([*lines, "", *map(wrapped, details(result))])
