"""`certify` and `rb_test`: one look at one population, for any surrogate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np

from sciml_opt.arrays import Array, Index, as_array, as_count, as_matrix
from sciml_opt.certification.bounds import Claim
from sciml_opt.certification.certificate import Certificate, Finding, Verdict, misses, per_output
from sciml_opt.certification.sampling import draw
from sciml_opt.errors import InputError
from sciml_opt.sampling.latin import unit_hypercube

Model = Callable[[Any], Any]


def certify(
    predict: Model,
    truth: Model,
    population: Any,
    tolerance: Any = 0.05,
    coverage: float = 0.95,
    confidence: float = 0.99,
    calls: int | None = None,
    seed: int = 0,
) -> Certificate:
    """Test whether `truth` is within `tolerance` of `predict` on at least `coverage` of the population.

    Both functions map rows (n, variables) to (n,) or (n, outputs); `truth` is called once, and marks a
    failed row with NaN. `tolerance` is absolute: one number, or one for each output. Without `calls` the
    sample is the smallest that can pass, and allows no miss. With it, the sample allows as many misses as
    that many calls can. Looking again, with another seed or more calls, adds to the chance of a false pass.
    """
    members = _members(population)
    claim = Claim(len(members), 0, _share(coverage, "coverage"), 1 - _share(confidence, "confidence"))
    plan = claim.plan() if calls is None else claim.largest_plan(as_count(calls, "calls"))
    rows = draw(plan, members, np.random.default_rng(as_count(seed, "seed")))
    trial = _Trial(predict, truth, population, members, rows)
    limits = _limits(tolerance, "tolerance", trial.predicted.shape[1])
    observed = trial.observe()
    finding = Finding.judge(plan, misses(observed, trial.predicted, limits)[trial.repeats])

    needed, advice = claim.draws_needed(), ""
    if finding.verdict == Verdict.INCONCLUSIVE:
        advice = f"{needed} calls are needed if none of them misses."
        if finding.misses:
            advice = f"A sample that allows as many misses takes {claim.plan(finding.misses).draws} calls; {advice}"
    names = tuple(f"y{k}" for k in range(len(limits)))
    sets, sample = {"population": finding}, (trial.x, trial.predicted, observed)
    return Certificate(
        finding.verdict, coverage, confidence, names, limits, sets, len(observed), needed, *sample, advice
    )


@dataclass(frozen=True)
class RbTest:
    """`rb` and `mae` are floats for one output, else arrays. `passed` is the paper's signed Rb <= epsilon."""

    rb: Any
    mae: Any
    calls: int
    passed: bool
    x: Array = field(repr=False)


def rb_test(
    predict: Model,
    truth: Model,
    population: Any,
    epsilon: Any = 0.05,
    confidence: float = 0.99,
    margin: float = 0.05,
    seed: int = 0,
) -> RbTest:
    """Queiroz et al.'s robustness test as published. Errors of opposite sign cancel in it: use `certify`
    for a verdict."""
    members = _members(population)
    z = NormalDist().inv_cdf((1 + _share(confidence, "confidence")) / 2)
    size = min(math.ceil(z**2 * 0.25 / _share(margin, "margin") ** 2), len(members))
    rows = _match_hypercube(members, size, np.random.default_rng(as_count(seed, "seed")))
    trial = _Trial(predict, truth, population, members, rows)
    limits = _limits(epsilon, "epsilon", trial.predicted.shape[1])
    errors = (trial.observe() - trial.predicted)[trial.repeats]
    rb = errors.sum(axis=0)
    passed = bool((np.isfinite(rb) & (rb <= limits)).all())
    return RbTest(per_output(rb), per_output(np.abs(errors).mean(axis=0)), len(trial.x), passed, trial.x)


def _match_hypercube(members: Array, size: int, rng: np.random.Generator) -> Index:
    """For each point of a Latin hypercube over the members' box, the nearest member not yet taken."""
    from scipy.spatial import KDTree

    span = np.ptp(members, axis=0)
    tree = KDTree((members - members.min(axis=0)) / np.where(span > 0, span, 1))
    taken: dict[int, None] = {}
    for point in unit_hypercube(size, members[:0], rng) * (span > 0):
        nearest = np.atleast_1d(tree.query(point, k=len(taken) + 1)[1])
        taken[next(row for row in nearest.tolist() if row not in taken)] = None
    return np.array(list(taken))


class _Trial:
    """The distinct drawn rows and their predictions, which are made before any rigorous call."""

    def __init__(self, predict: Model, truth: Model, population: Any, members: Array, rows: Index) -> None:
        predict = getattr(predict, "predict", predict)
        if not (callable(predict) and callable(truth)):
            raise InputError("predict and truth must be functions of an array of rows.")
        self.truth, self.population, self.members = truth, population, members
        self.x, first, self.repeats = np.unique(members[rows], axis=0, return_index=True, return_inverse=True)
        self.rows = rows[first]
        # An empty sample still has to learn how many outputs there are.
        self.predicted = self._call(predict, "predict", self.rows if len(rows) else np.arange(1))[
            : len(self.x)
        ]

    def _call(self, function: Model, name: str, rows: Index) -> Array:
        """The rows go in as a data frame or a tensor if the population was one."""
        if hasattr(self.population, "iloc"):
            given = self.population.iloc[rows]
        else:
            given = self.population[rows] if hasattr(self.population, "detach") else self.members[rows]
        values = as_matrix(function(given), f"The result of {name}", rows=len(rows)).copy()
        if not values.shape[1]:
            raise InputError(f"{name} returned no output column, so there is nothing to test.")
        return values

    def observe(self) -> Array:
        observed = self._call(self.truth, "truth", self.rows) if len(self.x) else self.predicted
        if observed.shape != self.predicted.shape:
            raise InputError(
                f"truth gives {observed.shape[1]} output(s), but predict {self.predicted.shape[1]}."
            )
        return observed


def _members(population: Any) -> Array:
    members = as_matrix(population, "population", finite=True)
    if not members.size:
        raise InputError("population is empty, so there is nothing to test.")
    return members


def _share(value: Any, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must be a share between 0 and 1, such as 0.95, not {value!r}.")
    return float(value)


def _limits(given: Any, name: str, outputs: int) -> Array:
    limits = as_array(given, name)
    if limits.shape not in ((), (1,), (outputs,)) or not (np.isfinite(limits) & (limits >= 0)).all():
        raise InputError(
            f"{name} must be a finite number of at least 0, or one for each of the {outputs} output(s)."
        )
    return np.broadcast_to(limits, outputs)
