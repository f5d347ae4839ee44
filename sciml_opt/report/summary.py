"""A result in plain words."""

import textwrap
from collections.abc import Mapping

import numpy as np

from sciml_opt.certification.certificate import Certificate
from sciml_opt.study.result import Design, Result, Stop

LIMITS = "That no better design exists elsewhere, or that the rigorous model matches reality."


def number(value: object, digits: int = 6) -> str:
    if isinstance(value, bool) or value is None or value != value:
        return {True: "yes", False: "no"}.get(value, "")  # type: ignore[call-overload]
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def standing(result: Result, design: Design) -> str:
    if design.replicates:
        return f"mean of {design.replicates} calls"
    return "verified" if design.verified else "from the table" if result.is_row(design) else "predicted"


def margins(result: Result, design: Design) -> dict[str, float]:
    """By how much a design clears each inequality on the model's outputs."""
    problem, values = result.study.problem, {**design.variables, **design.outputs}
    x = np.array([[v.code(values[v.name]) if v.chosen else np.nan for v in problem.variables]])
    g = problem.terms(x, np.array([[values[name] for name in problem.quantities]]))[
        0, len(problem.objectives) :
    ]
    found = zip(problem.constraints, g.tolist(), problem.equalities, strict=True)
    return {own.text: 0 - value for own, value, equality in found if not equality and value == value}


def interval(design: Design, name: str) -> str:
    return "95% interval {:.5g} to {:.5g}".format(*design.intervals[name])


def tolerances(certificate: Certificate) -> str:
    checked = zip(certificate.names, certificate.tolerance, strict=True)
    parts = [f"{name} within {size:.3g}" for name, size in checked if size < float("inf")]
    return f"Tolerances: {', '.join(parts)}." if parts else ""


def worst_miss(result: Result) -> str:
    """The fresh call that lies farthest outside its tolerance, where the certificate has not passed."""
    own = result.certificate
    if own is None or own.passed or result.study.noisy or not len(own.x):
        return ""
    ratios = np.nan_to_num(np.abs(own.observed - own.predicted) / own.tolerance)
    row, k = np.unravel_index(ratios.argmax(), ratios.shape)
    return (
        f"The largest miss: at {pairs(result.study.problem.inputs(own.x[row]))}, {own.names[k]} is "
        f"{own.observed[row, k]:.6g}, not {own.predicted[row, k]:.6g}."
    ) * bool(ratios[row, k] > 1)


def next_step(result: Result) -> str:
    if not result.designs:
        if result.calls.failed == result.calls.total > 0:
            return "No call gave a value. Mend the model, or narrow the bounds to where it runs."
        if result.stopped == Stop.GIVEN:
            return "Choose other designs, or loosen the constraint."
        if result.least_violation and not result.least_violation.constraints and result.study.noisy:
            return "The noise hides whether the constraints hold. Run it again with a larger budget."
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
    if result.stopped == Stop.GIVEN:
        return f"Of the given designs, {verified} ran on the rigorous model and met the constraints."
    if not count:
        return "No feasible design was found."
    if len(result.study.problem.objectives) == 1:
        origin = ". It is a row of the table." if result.is_row(result.designs[0]) else "."
        return "Found the best design below" + (
            ", and evaluated it on the rigorous model." if verified else origin
        )
    if not result.calls.total:
        rows = sum(map(result.is_row, result.designs))
        return f"Found a front of {count} design{'s' * (count > 1)}, {rows} of them rows of the table."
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
        sure = not (result.study.noisy or result.study.problem.statistics)
        other = "where the goal is not finite" if sure else "which could not be shown to be feasible"
        lines.append(
            f"The closest was {pairs(violation.variables)}, {f'which breaks {broken}' if broken else other}."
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
        lines.append(f"  {title} ({standing(result, design)})")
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
        lines += map(wrapped, filter(None, [worst_miss(result)]))
        lines += [wrapped(f"{own}.", "  ") for own in certificate.intervals]
        lines += [wrapped(certificate.assumption)] * bool(certificate.intervals)
        lines += [wrapped(f"Not shown: t{LIMITS[1:]}")] * certificate.passed
    return "\n".join([*lines, "", *map(wrapped, details(result))])
