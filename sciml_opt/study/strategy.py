"""What the loop needs from a kind of study: where to call next, and a result that can be tested."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.certification.certificate import Certificate
from sciml_opt.problem.study import Study
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.result import Design, Violation
from sciml_opt.study.schedule import Readiness, Schedule
from sciml_opt.surrogates.auto import STRUCTURED
from sciml_opt.surrogates.base import Recipe
from sciml_opt.surrogates.fitting import recipe_for
from sciml_opt.surrogates.surrogate import Surrogate


@dataclass(frozen=True)
class Proposal:
    x: Array
    role: str


class Step(ABC):
    """One step of the search, on one fitted surrogate."""

    # Whether a feasible design is known, and the designs from which the next step's swarm should start.
    feasible: bool
    start: Array
    # No call is expected to improve the best designs by a worthwhile amount.
    calm: bool
    # Whether one calm step ends the search, with no wait for more calls to confirm it.
    decisive = False
    noise = 0.0

    @abstractmethod
    def readiness(self) -> Readiness: ...

    @abstractmethod
    def batch(self, size: int, pending: Array, refine: float) -> list[Proposal]:
        """Up to `size` new points, of which a share `refine` sharpens the surrogate round the best designs."""

    def last_word(self) -> list[Proposal]:
        """A call that should be made before the search ends."""
        return []


class Frozen(ABC):
    """A result fixed for testing. Subclasses are dataclasses that the journal can hold."""

    @property
    @abstractmethod
    def draws(self) -> int: ...

    @property
    @abstractmethod
    def can_pass(self) -> bool: ...

    @abstractmethod
    def outstanding(self, evidence: Evidence) -> list[Proposal]:
        """The draws still to call. None once passing is out of reach."""

    @abstractmethod
    def certificate(
        self, evidence: Evidence, coverage: float, confidence: float, calls: int
    ) -> Certificate: ...

    @abstractmethod
    def returned(self, evidence: Evidence) -> tuple[Design, ...]: ...

    def near_optimal(self, evidence: Evidence) -> tuple[Design, ...]:
        return ()

    def mapped(self, evidence: Evidence) -> tuple[Design, ...]:
        return ()

    @abstractmethod
    def least_violation(self, evidence: Evidence) -> Violation | None: ...

    def obstacle(self, evidence: Evidence) -> str:
        """What keeps it from passing at any budget, if anything does."""
        return ""

    def notes(self, evidence: Evidence, schedule: Schedule) -> list[str]:
        return []


class Strategy(ABC):
    frozen: type[Frozen]
    # False where the designs are given, and then what tells these designs from others.
    searches, identity = True, ""

    def __init__(self, study: Study) -> None:
        self.study, self.problem, self.domain = study, study.problem, Domain(study.problem)

    def recipe(self) -> Recipe:
        """Within a study, `auto` chooses among Kriging's structures alone: the search lives on its variance."""
        return STRUCTURED if self.study.run.surrogate == "auto" else recipe_for(self.study.run.surrogate)

    def fill(self, n: int, existing: Array, rng: np.random.Generator) -> Array:
        """Up to n space-filling calls that extend `existing`."""
        return self.domain.fill(n, existing, rng)

    def first(self, n: int, existing: Array, most: int, rng: np.random.Generator) -> Array:
        """The first sample: n calls, or the classical design that the study asks for, within `most`."""
        if self.study.run.first_design == "latin" or len(existing):
            return self.fill(min(n, most), existing, rng)
        return self.called(self.domain.planned(self.study.run.first_design, n, most, rng), existing, rng)

    def called(self, designs: Array, existing: Array, rng: np.random.Generator) -> Array:
        """The calls that stand for these designs in a space-filling sample."""
        return designs

    def beside(self, successes: Array, existing: Array, rng: np.random.Generator) -> Array:
        return self.domain.beside(successes, existing, rng)

    @abstractmethod
    def round_cost(self, schedule: Schedule, front: int) -> int:
        """The most calls that the next round takes to pass with no miss, for a front of this size."""

    @abstractmethod
    def step(
        self,
        evidence: Evidence,
        surrogate: Surrogate,
        schedule: Schedule,
        start: Array,
        rng: np.random.Generator,
    ) -> Step: ...

    @abstractmethod
    def freeze(
        self,
        evidence: Evidence,
        surrogate: Surrogate | None,
        schedule: Schedule,
        start: Array,
        ample: int,
        rng: np.random.Generator,
    ) -> Frozen:
        """The test takes at most the schedule's allowance. Up to `ample` calls, it may allow a few misses."""
