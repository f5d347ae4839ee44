"""What the spacing of the calls says about the surrogate's error, without asking the surrogate.

A stationary kernel is as sure beside a kink or a singularity as anywhere else. Leave-one-out errors are not.
"""

import numpy as np
from scipy.spatial import KDTree

from sciml_opt.arrays import Array
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.survey import Survey


class Gaps:
    """For each candidate: its distance from every call, and the error that its neighbours suggest."""

    def __init__(self, domain: Domain, evidence: Evidence, survey: Survey, x: Array) -> None:
        problem, yardstick, surrogate = evidence.problem, survey.yardstick, survey.belief.surrogate
        m = len(problem.objectives)

        def place(x: Array, y: Array) -> Array:
            """The steep end of a front is short in the design space, but long among the objectives."""
            f = problem.terms(x, y)[:, :m] * (m > 1) / yardstick.reach
            return np.hstack([domain.unit(x) / 2, np.clip(np.nan_to_num(f), -1e100, 1e100)])

        self.u, self.places = domain.unit(x), place(x, surrogate.mean(x))
        self.distance = KDTree(domain.unit(evidence.x)).query(self.u)[0]

        at, y = evidence.x[evidence.ok], evidence.y[evidence.ok]
        with np.errstate(invalid="ignore"):
            errors = yardstick.checked(problem, at, y - survey.held_out) - yardstick.checked(problem, at, y)
        errors = np.nan_to_num(np.abs(errors) / yardstick.tolerance, nan=1e6, posinf=1e6).max(axis=1)
        tree = KDTree(place(at, y))
        spacing = tree.query(tree.data, k=2)[0][:, 1] + 1e-12
        gaps, neighbours = tree.query(self.places, k=[1, 2, 3][: len(at)])
        self.gap, self.errors, self.spacing = gaps[:, 0], errors[neighbours], spacing[neighbours]

    @property
    def suspected(self) -> Array:
        """In tolerances: a neighbour's leave-one-out error, scaled down where the candidate is nearer to a
        call than that neighbour is."""
        return np.max(self.errors * np.minimum(self.gap[:, None] / self.spacing, 1), axis=1)

    def fill(self, row: int) -> None:
        self.distance = np.minimum(self.distance, np.linalg.norm(self.u - self.u[row], axis=1))
        self.gap = np.minimum(self.gap, np.linalg.norm(self.places - self.places[row], axis=1))
