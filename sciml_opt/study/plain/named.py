"""A deterministic search whose calls a named criterion chooses. Only those for the certificate remain."""

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.infill.criteria import Criterion
from sciml_opt.study.choosing import Chooser
from sciml_opt.study.domain import Domain
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.proposals import Proposer
from sciml_opt.study.plain.survey import Survey
from sciml_opt.study.schedule import Schedule
from sciml_opt.study.strategy import Proposal


class Named(Proposer):
    def __init__(
        self,
        domain: Domain,
        evidence: Evidence,
        survey: Survey,
        rng: np.random.Generator,
        criterion: Criterion,
        schedule: Schedule,
    ) -> None:
        super().__init__(domain, evidence, survey, rng)
        self.rng, self.certifying = rng, schedule.can_certify
        points = evidence.x[evidence.ok], evidence.x
        self.chooser = Chooser(
            domain, survey.belief, criterion, *points, survey.yardstick.reach, schedule.left
        )

    def batch(self, size: int, pending: Array, refine: float) -> list[Proposal]:
        usual = super().batch(size, pending, refine) if self.certifying else []
        kept = [proposal for proposal in usual if proposal.role == "refine"]
        if len(kept) == size:
            return kept
        start = np.vstack([self.rng.permutation(self.near)[:100], self.anywhere[:700], self.hopeful[:100]])
        x = self.chooser.choose(
            size - len(kept), np.vstack([pending, *(p.x for p in kept)]), start, self.rng
        )[0]
        return kept + [Proposal(row, "improve") for row in x]
