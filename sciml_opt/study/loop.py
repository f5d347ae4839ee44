"""The study loop. All its state is in the journal, so a killed run goes on exactly where it was."""

import logging
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.evaluation.journal import Call, Journal, Outcome
from sciml_opt.problem.study import Study
from sciml_opt.study import identity
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.plain.strategy import Plain
from sciml_opt.study.records import from_json, to_json
from sciml_opt.study.result import Result, Stop
from sciml_opt.study.robust.strategy import Robust
from sciml_opt.study.schedule import Readiness, Schedule
from sciml_opt.study.strategy import Frozen, Step
from sciml_opt.study.training import Trainer
from sciml_opt.study.verdict import conclude
from sciml_opt.surrogates.base import SPREAD, mean_and_std
from sciml_opt.surrogates.surrogate import Surrogate
from sciml_opt.threads import threads_for

log = logging.getLogger("sciml_opt")

# Calls in a row with no worthwhile gain in sight, after which the search has converged.
_CALM_CALLS = 5


@dataclass(frozen=True)
class Progress:
    """The loop's state between steps. It is stored with the latest surrogate."""

    settings: Any
    step: int = 0
    # The number of calls at which the present calm began.
    calm: int | None = None
    # The last step's best designs, from which the next swarm starts.
    start: list[list[float]] = field(default_factory=list)
    # Each certificate round so far: the error that it spent, and its verdict once it has one.
    rounds: list[dict[str, Any]] = field(default_factory=list)
    # Set while a frozen result stands, with why the search stopped. `testing` while its sample is called.
    stopped: str | None = None
    testing: bool = False
    # The budget and the certificate's cap at which the study ended.
    ended: list[int | None] | None = None


class Loop:
    """`ask` for a call, make it, `tell` its outcome; when `ask` gives None, read the `result`."""

    def __init__(self, study: Study, journal: Journal) -> None:
        self.study, self.problem, self.journal = study, study.problem, journal
        self.strategy = (Robust if study.problem.statistics else Plain)(study)
        self.domain, self.trainer = self.strategy.domain, Trainer(self.strategy)
        self.frozen: Frozen | None = None
        self.surrogate: Surrogate | None = None
        settings, stored = identity.settings(study), journal.get("progress")
        self.progress = Progress(**stored) if stored else Progress(settings)
        if self.progress.settings != settings:
            changed = ", ".join(key for key in settings if settings[key] != self.progress.settings[key])
            log.warning("Changed since the last run: %s. Its calls are reused; its result is not.", changed)
            rounds = [{"verdict": "abandoned"} | entry for entry in self.progress.rounds]
            self.progress = Progress(settings, self.progress.step, rounds=rounds)
            with journal.together():
                journal.drop(self._pending())
                self._save()
        self.surrogate = self.trainer.restore(journal.surrogate("progress"))
        if self.progress.stopped:
            self.frozen = from_json(self.strategy.frozen, journal.get("frozen"))

    def _save(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        self.journal.put(
            "progress", asdict(self.progress), self.surrogate.to_bytes() if self.surrogate else None
        )

    def _pending(self) -> list[Call]:
        return [call for call in self.journal.calls.values() if call.outcome is None]

    def _evidence(self) -> Evidence:
        return Evidence.of(self.problem, self.journal.calls.values())

    @property
    def schedule(self) -> Schedule:
        done = [call for call in self.journal.calls.values() if call.outcome is not None]
        certified = sum(call.round > 0 for call in done)
        return Schedule(
            self.study,
            self.domain.dims,
            len(done),
            certified,
            len(self.progress.rounds),
            self.strategy.round_cost,
        )

    @property
    def _limits(self) -> list[int | None]:
        return [self.study.run.budget, self.study.certificate.calls]

    def ask(self) -> Call | None:
        """The next call to make. It is the same call again until its outcome has been told."""
        while True:
            schedule, pending = self.schedule, self._pending()
            if self.frozen is not None and self.progress.testing:
                if pending and schedule.allowance:
                    return pending[0]
                if not self._test(self.frozen, schedule):
                    return None
            elif self.frozen is not None:
                if not self._worth_continuing(self.frozen, schedule):
                    return None
                self.frozen = None
                self._save(stopped=None, ended=None)
            elif pending and schedule.left:
                return pending[0]
            else:
                with threads_for(schedule.spent):
                    self._step(schedule)

    def tell(self, call: Call, outcome: Outcome) -> None:
        self.journal.finish(call, outcome)

    def result(self) -> Result:
        progress, calls = self.progress, list(self.journal.calls.values())
        assert self.frozen is not None and progress.stopped is not None, "the study has not ended"
        return conclude(
            self.schedule, calls, self.frozen, self.surrogate, Stop(progress.stopped), progress.rounds
        )

    def _add(self, role: str, x: Array, round_: int = 0) -> None:
        expected = {}
        if self.surrogate is not None:
            pairs = np.vstack(mean_and_std(self.surrogate.quantiles(x[None], SPREAD))).T.tolist()
            expected = dict(zip(self.problem.outputs, pairs, strict=True))
        self.journal.add(role, round_, self.problem.inputs(x), expected)

    def _test(self, frozen: Frozen, schedule: Schedule) -> bool:
        """Queue the sample's next call, or close the round. False if the budget no longer covers it."""
        evidence = self._evidence()
        if outstanding := frozen.outstanding(evidence):
            if schedule.allowance:
                self._add(outstanding[0].role, outstanding[0].x, schedule.rounds)
            return bool(schedule.allowance)
        certificate = frozen.certificate(evidence, 0, 0, 0)
        missed = sum(finding.misses for finding in certificate.sets.values())
        closed = self.progress.rounds[-1] | {"verdict": certificate.verdict, "misses": missed}
        again = frozen.can_pass and not certificate.passed and schedule.allowance > 0
        log.info(
            "Certificate round %d: %s.", schedule.rounds, "a miss; refining" if again else certificate.verdict
        )
        self.frozen = None if again else frozen
        ending = {"stopped": None} if again else {"ended": self._limits}
        self._save(rounds=[*self.progress.rounds[:-1], closed], testing=False, **ending)
        return True

    def _worth_continuing(self, frozen: Frozen, schedule: Schedule) -> bool:
        """Whether an ended study can gain from the budget or the certificate calls that it has now."""
        if (
            self.progress.ended == self._limits
            or not schedule.left
            or self.progress.stopped == Stop.EXHAUSTED
        ):
            return False
        unfinished = self.progress.stopped == Stop.BUDGET
        if frozen.certificate(self._evidence(), 0, 0, 0).passed and self.study.certificate.calls != 0:
            # A certified result is given up only where a new round can be paid for.
            return unfinished and schedule.allowance >= schedule.round_cost() + 10
        return unfinished or schedule.allowance > 0

    def _step(self, schedule: Schedule) -> None:
        """Fit, survey, and either queue the next batch or freeze a result."""
        progress, evidence = self.progress, self._evidence()
        rng = np.random.default_rng([self.study.run.seed, progress.step])
        successes = int(evidence.ok.sum())
        if schedule.left and self._queue([("initial", x) for x in self._sample(evidence, schedule, rng)]):
            return
        start = np.reshape(progress.start, (-1, evidence.x.shape[1]))
        self.surrogate = self.trainer.fit(evidence, self.surrogate) if successes >= 2 else None
        stop: Stop | None = Stop.EXHAUSTED if schedule.left else Stop.BUDGET
        ample = 0
        if schedule.left and self.surrogate is not None:
            step = self.strategy.step(evidence, self.surrogate, schedule, start, rng)
            calm, start = (progress.calm or schedule.spent) if step.calm else None, step.start
            self.progress = replace(progress, calm=calm, start=start.tolist())
            readiness = step.readiness()
            stop, ample = self._search(step, evidence.x, readiness, schedule, rng), schedule.ample(readiness)
        if stop is not None:
            self._freeze(self.strategy.freeze(evidence, self.surrogate, schedule, start, ample, rng), stop)

    def _sample(self, evidence: Evidence, schedule: Schedule, rng: np.random.Generator) -> Array:
        """The first sample, or more of it while too few calls have succeeded to fit anything."""
        x, ok = evidence.x, evidence.ok
        if len(x) < schedule.initial:
            return self.strategy.fill(schedule.initial - len(x), x, rng)
        if ok.sum() >= max(min(self.domain.dims + 2, schedule.initial), 2):
            return x[:0]
        near = self.strategy.beside(x[ok], x, rng) if ok.any() else x[:0]
        return near if len(near) else self.strategy.fill(min(len(x) // 8 + 1, schedule.left), x, rng)

    def _search(
        self, step: Step, x: Array, readiness: Readiness, schedule: Schedule, rng: np.random.Generator
    ) -> Stop | None:
        """Queue the next batch, or say why the search ends here."""
        log.debug("%d calls: calm %s, %s, %r", schedule.spent, step.calm, readiness, self.surrogate)
        several = len(self.problem.objectives) > 1
        # With one objective and no certificate in reach, accuracy away from the optimum buys nothing.
        refine = 0.5 if several else 0.2 * schedule.can_certify
        spare = schedule.left - step.feasible * schedule.reserve(readiness)
        calm = schedule.spent - (self.progress.calm or schedule.spent)
        settled = calm >= _CALM_CALLS and schedule.spent >= schedule.thorough * (2 - step.feasible)
        converged = (settled or (step.calm and step.decisive)) and (schedule.ready(readiness) or not refine)
        batch = step.last_word() if spare == 1 or (converged and spare) else []
        if not batch and (converged or not spare):
            return Stop.CONVERGED if converged else Stop.BUDGET
        size = min(schedule.batch(readiness), max(spare - (not several), 1))
        batch = batch or step.batch(size, x[:0], refine)
        points = [(p.role, p.x) for p in batch] or [("explore", row) for row in self.strategy.fill(1, x, rng)]
        return None if self._queue(points) else Stop.EXHAUSTED

    def _queue(self, points: list[tuple[str, Array]]) -> bool:
        if points:
            with self.journal.together():
                for role, x in points:
                    self._add(role, x)
                self._save(step=self.progress.step + 1)
        return bool(points)

    def _freeze(self, frozen: Frozen, stop: Stop) -> None:
        """Fix a result. If it has a sample, that is a new round, and its error is spent here."""
        self.frozen, rounds, testing = frozen, self.progress.rounds, frozen.draws > 0
        if testing:
            rounds = [*rounds, {"error": self.schedule.error, "planned": frozen.draws}]
            log.info("Certificate round %d: testing on up to %d fresh calls.", len(rounds), frozen.draws)
        with self.journal.together():
            self.journal.drop(self._pending())
            self.journal.put("frozen", to_json(frozen))
            ended = None if testing else self._limits
            self._save(step=self.progress.step + 1, stopped=stop, testing=testing, rounds=rounds, ended=ended)
