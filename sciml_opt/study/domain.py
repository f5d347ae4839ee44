"""The designs that a study may call: the variables' box, less what the exact constraints rule out."""

import itertools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from sciml_opt.arrays import Array, Mask, distinct_rows
from sciml_opt.errors import InputError
from sciml_opt.optimizers.cspso import Found
from sciml_opt.optimizers.history import Function, Recorder
from sciml_opt.optimizers.methods import search
from sciml_opt.optimizers.moves import cross
from sciml_opt.optimizers.projection import project
from sciml_opt.optimizers.slsqp import descend
from sciml_opt.optimizers.space import Space
from sciml_opt.problem.problem import Problem
from sciml_opt.sampling.designs import unit_design
from sciml_opt.sampling.latin import farthest_points, unit_hypercube
from sciml_opt.surrogates.inputs import Column, encode

log = logging.getLogger("sciml_opt")

# A space with at most this many designs is listed, not sampled.
_LISTED = 20_000


def among(x: Array, rows: Array) -> Mask:
    """Which rows of x occur in `rows`."""
    known = {row.tobytes() for row in rows + 0.0}
    return np.fromiter((row.tobytes() in known for row in x + 0.0), dtype=bool, count=len(x))


class Domain:
    """Takes and returns designs as codes. Only the swarm sees a listed variable as positions."""

    def __init__(self, problem: Problem) -> None:
        self.problem, variables = problem, problem.variables
        self.space = Space(
            np.array([v.lower for v in variables], dtype=float),
            np.array([v.upper for v in variables], dtype=float),
            np.array([v.integer for v in variables]),
            np.array([v.categorical for v in variables]),
        )
        self.columns = tuple(
            Column(v.name, *v.reach, tuple(map(str, v.values)) if v.categorical else ()) for v in variables
        )
        # A category counts as half a dimension for each value past the first.
        self.dims = max(
            sum(max((len(c.categories) - 1) // 2, 1) for c in self.columns if c.lower < c.upper), 1
        )

    def codes(self, searched: Array) -> Array:
        return np.column_stack(
            [v.codes(column) for v, column in zip(self.problem.variables, searched.T, strict=True)]
        )

    def searched(self, x: Array) -> Array:
        return np.column_stack(
            [v.searched(column) for v, column in zip(self.problem.variables, x.T, strict=True)]
        )

    def unit(self, x: Array) -> Array:
        return encode(self.columns, x)

    def allowed(self, x: Array) -> Mask:
        return np.all(self.problem.exact_breach(x) <= 0, axis=1)

    def _repair(self, searched: Array, also: Callable[[Array], Array] | None = None) -> Array:
        """Move onto the exact equalities, and those whose residuals `also` predicts."""
        equalities = [constraint for constraint in self.problem.exact if constraint.equality]

        def residuals(points: Array, predicted: bool) -> Array:
            x = self.codes(points)
            parts = [constraint.residual(self.problem.values(x)) for constraint in equalities]
            return np.column_stack([*parts, also(x)] if also and predicted else parts)

        if also is not None and len(searched):
            searched = project(searched, lambda points: residuals(points, True), self.space, 3, 1e-4)
        if equalities and len(searched):
            searched = project(searched, lambda points: residuals(points, False), self.space, 12)
        return searched

    def search(
        self,
        function: Function,
        evaluations: int,
        rng: np.random.Generator,
        start: Array | None = None,
        equalities: Callable[[Array], Array] | None = None,
        **options: Any,
    ) -> Found:
        """CSPSO on a function of codes. The result is in the swarm's terms: pass its rows through `codes`."""
        return search(
            lambda searched: function(self.codes(searched)),
            self.space,
            evaluations,
            rng,
            start=None if start is None else self.searched(start),
            repair=lambda searched: self._repair(searched, equalities),
            **options,
        )

    def descend(self, function: Function, x: Array) -> Array:
        """The best feasible point of a descent by SLSQP from one design, or else the least infeasible."""
        evaluate = Recorder(
            lambda searched: function(self.codes(searched)),
            self.space,
            20 * (2 * int((~self.space.integer & (self.space.upper > self.space.lower)).sum()) + 1),
            self._repair,
        )
        start = self.space.unit(self.searched(x))
        evaluate(start)
        descend(evaluate, start[0], 15)
        history = evaluate.history()
        rows = np.flatnonzero(self.allowed(self.codes(history.x)))
        return (
            self.codes(history.x[rows[np.lexsort((history.f[rows, 0], history.violation[rows]))[:1]]])
            if len(rows)
            else x
        )

    def nudged(
        self,
        x: Array,
        size: float,
        rng: np.random.Generator,
        equalities: Callable[[Array], Array] | None = None,
    ) -> Array:
        """Those that are allowed, of the designs moved by steps of every order of magnitude up to half of `size`."""
        u = self.space.unit(self.searched(x))
        steps = size * 10 ** rng.uniform(-2.7, -0.3, (len(u), 1)) * rng.standard_normal(u.shape)
        # A whole number moves now and then, however small the step.
        steps += (
            size
            * self.space.integer
            * rng.choice([-1, 0, 0, 0, 1], u.shape)
            / (self.space.upper - self.space.lower + 1)
        )
        x = self.codes(self._repair(self.space.values(np.clip(u + steps, 0, 1)), equalities))
        return x[self.allowed(x)]

    def candidates(self, count: int, rng: np.random.Generator) -> Array:
        """Allowed designs from all over the space: every one, if there are few."""
        if self.problem.size <= _LISTED:
            values = (v.lower + np.arange(v.count) for v in self.problem.variables)
            x = self.codes(rng.permutation(np.array(list(itertools.product(*values)))))
            return x[self.allowed(x)]
        found = np.empty((0, self.space.dims))
        for _ in range(30):
            x = self.codes(self._repair(self.space.values(rng.random((count, self.space.dims)))))
            found = np.vstack([found, x[self.allowed(x)]])
            if len(found) >= count / 4:
                return found
        return np.vstack([found, self._hard_to_reach(rng)])

    def _hard_to_reach(self, rng: np.random.Generator) -> Array:
        """Where chance finds too few allowed designs, swarms are pulled in random directions instead."""
        found = []
        for _ in range(8):
            target = rng.random(self.space.dims)

            def pulled(x: Array, target: Array = target) -> tuple[Array, Array]:
                gap = self.space.unit(self.searched(x)) - target
                return np.square(gap).sum(axis=1, keepdims=True), self.problem.exact_breach(x)

            history = self.search(pulled, 4_000, rng).history
            found.append(self.codes(history.x[history.violation == 0]))
        return np.vstack(found)

    def fill(self, n: int, existing: Array, rng: np.random.Generator) -> Array:
        """Up to n new allowed designs that extend `existing`: a Latin hypercube wherever that is allowed."""
        u = unit_hypercube(n, self.space.unit(self.searched(existing)), rng)
        x = self.codes(self.space.values(u))
        x = x[distinct_rows(x)]
        x = x[self.allowed(x) & ~among(x, existing)]
        if len(x) < n:
            pool = self.candidates(2_000, rng)
            x = np.vstack(
                [x, pool[farthest_points(self.unit(pool), self.unit(np.vstack([existing, x])), n - len(x))]]
            )
        return x

    def planned(self, name: str, n: int, most: int, rng: np.random.Generator) -> Array:
        """A named design over the variables that vary, less the rows that break an exact constraint."""
        if name == "latin":
            return self.fill(n, np.empty((0, self.space.dims)), rng)
        free = [j for j, variable in enumerate(self.problem.variables) if not variable.fixed]
        own = (
            unit_design(name, [self.problem.variables[j].count for j in free], n, rng)
            if free
            else np.zeros((1, 0))
        )
        u = np.zeros((len(own), self.space.dims))
        u[:, free] = own
        x = self.codes(self._repair(self.space.values(u)))
        x = x[distinct_rows(x)]
        if broken := int(np.sum(~self.allowed(x))):
            log.warning(
                "%d of the %s design's %d rows break a constraint, and are left out.", broken, name, len(x)
            )
        if len(x) - broken > most:
            raise InputError(
                f"run.first_design: a {name} design has {len(x) - broken} rows, and the budget is {most}."
            )
        return x[self.allowed(x)]

    def beside(self, successes: Array, existing: Array, rng: np.random.Generator) -> Array:
        """At most one new design that differs from a success in one variable, where successes are rare."""
        u = self.space.unit(self.searched(rng.choice(successes, 200)))
        moved = np.clip(cross(u, u + 0.2 * rng.standard_normal(u.shape), 0, rng), 0, 1)
        x = self.codes(self._repair(self.space.values(moved)))
        return x[self.allowed(x) & ~among(x, existing)][:1]

    def least_breach(self, rng: np.random.Generator) -> Array:
        """The design that comes closest to the exact constraints."""
        history = self.search(
            lambda x: (np.zeros((len(x), 1)), self.problem.exact_breach(x)), 5_000, rng
        ).history
        return self.codes(history.x[[np.argmin(history.violation)]])
