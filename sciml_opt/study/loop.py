"""The study loop. All its state is in the journal, so a killed run goes on exactly where it was."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.evaluation.journal import Call, Journal, Outcome
from sciml_opt.problem.study import Study
from sciml_opt.study import identity, twins
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.noisy.strategy import Noisy
from sciml_opt.study.plain.strategy import Plain
from sciml_opt.study.records import from_json, to_json
from sciml_opt.study.result import Result, Stop
from sciml_opt.study.robust.strategy import Robust
from sciml_opt.study.schedule import Readiness, Schedule
from sciml_opt.study.strategy import Frozen, Proposal, Step, Strategy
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
    # In a noisy study, the largest ratio of an output's noise to its tolerance.
    noise: float = 0.0
    # Each certificate round so far: the error that it spent, and its verdict once it has one.
    rounds: list[dict[str, Any]] = field(default_factory=list)
    # Set while a frozen result stands, with why the search stopped. `testing` while its sample is called.
    stopped: str | None = None
    testing: bool = False
    # The budget and the certificate's cap at which the study ended.
    ended: list[int | None] | None = None


class Loop:
    """`ask` for calls, make them, `tell` their outcomes; when there is no call left, read the `result`."""

    def __init__(self, study: Study, journal: Journal, strategy: Strategy | None = None) -> None:
        self.study, self.problem, self.journal = study, study.problem, journal
        self.strategy = strategy or (Robust if study.problem.statistics else Noisy if study.noisy else Plain)(
            study
        )
        self.domain, self.trainer = self.strategy.domain, Trainer(self.strategy)
        self.frozen: Frozen | None = None
        self.surrogate: Surrogate | None = None
        # The calls that are under way, and those of the open round.
        self._out: dict[int, Call] = {}
        self._round: list[int] = []
        settings = identity.settings(study) | {"data": journal.get("data"), "designs": self.strategy.identity}
        stored = journal.get("progress")
        self.progress = Progress(**stored) if stored else Progress(settings)
        if self.progress.settings != settings and not journal.reading:
            changed = ", ".join(key for key in settings if settings[key] != self.progress.settings.get(key))
            log.warning("Changed since the last run: %s. Its calls are reused; its result is not.", changed)
            rounds = [{"verdict": "abandoned"} | entry for entry in self.progress.rounds]
            self.progress = Progress(settings, self.progress.step, rounds=rounds)
            asked = set(journal.get("asked") or ())
            with journal.together():
                journal.drop([call for call in journal.pending.values() if call.id not in asked])
                self._save()
        self.surrogate = self.trainer.restore(journal.surrogate("progress"), journal.reading)
        if self.progress.stopped:
            self.frozen = from_json(self.strategy.frozen, journal.get("frozen"))

    def _save(self, **changes: Any) -> None:
        self.progress = replace(self.progress, **changes)
        self.journal.put(
            "progress", asdict(self.progress), self.surrogate.to_bytes() if self.surrogate else None
        )

    def _waiting(self) -> Iterator[Call]:
        """Calls that have been chosen and not handed out."""
        return (call for number, call in self.journal.pending.items() if number not in self._out)

    def _evidence(self) -> Evidence:
        return Evidence.of(self.problem, self.journal.calls.values())

    @property
    def schedule(self) -> Schedule:
        journal, out = self.journal, self._out.values()
        certified = journal.spent - journal.counts[0] + sum(call.round > 0 for call in out)
        counts = journal.spent + len(out), certified, len(self.progress.rounds)
        return Schedule(
            self.study,
            self.domain.dims,
            *counts,
            self.strategy.round_cost,
            journal.counts[None],
            self.progress.noise,
        )

    @property
    def _limits(self) -> list[int | None]:
        return [self.study.run.budget, self.study.certificate.calls]

    def ask(self, count: int = 1, running: Collection[int] = (), each: int = 1) -> list[Call]:
        """New calls for `count` workers: one each, or up to `each` where they are ready. `running` holds the ids
        of those under way. Empty when the study has ended, or cannot go on until one of those has finished."""
        self._out = {number: self.journal.pending[number] for number in running}
        found: list[Call] = []
        while len(found) < count and (more := self._next(count - len(found), count * each - len(found))):
            found += more
            self._out |= {call.id: call for call in more}
        self._out = {}
        if found:
            self.journal.make_room()
        return found

    def _next(self, wanted: int, most: int) -> list[Call]:
        while True:
            schedule = self.schedule
            if self.frozen is not None and self.progress.testing:
                if (calls := self._test(self.frozen, min(most, schedule.allowance))) is not None:
                    return calls
            elif self.frozen is not None:
                if not self._worth_continuing(self.frozen, schedule):
                    return []
                self.frozen = None
                self._save(stopped=None, ended=None)
            elif waiting := list(islice(self._waiting(), min(most, schedule.left))):
                return waiting
            elif self._out and not schedule.left:
                return []
            else:
                with threads_for(len(self.journal.calls)):
                    if not self._step(schedule, wanted):
                        return []

    def tell(self, call: Call, outcome: Outcome) -> None:
        self.journal.store([call], [outcome])
        self.journal.note([call], [outcome])

    def result(self) -> Result:
        progress, calls = self.progress, list(self.journal.calls.values())
        assert self.frozen is not None and progress.stopped is not None, "the study has not ended"
        fingerprint = (self.journal.get("study") or {}).get("model")
        return conclude(
            self.schedule,
            calls,
            self.frozen,
            self.surrogate,
            Stop(progress.stopped),
            progress.rounds,
            fingerprint,
        )

    def freeze_now(self) -> None:
        """With no model: fix the best result that the rows support, and queue the calls that would test it."""
        if self.frozen is None:
            evidence, rng = self._evidence(), np.random.default_rng([self.study.run.seed, self.progress.step])
            self._out = {
                n: self.journal.pending[n]
                for n in self.journal.get("asked") or ()
                if n in self.journal.pending
            }
            with threads_for(len(evidence.x)):
                self.surrogate = (
                    self.trainer.fit(evidence, self.surrogate) if evidence.ok.sum() >= 2 else None
                )
                self._freeze(
                    self.strategy.freeze(evidence, self.surrogate, self.schedule, evidence.x[:0], 0, rng),
                    Stop.DATA,
                )
            self._out = {}

    def _add(self, points: list[Proposal], round_: int = 0) -> None:
        x, expected = np.array([point.x for point in points]), [dict[str, list[float]]() for _ in points]
        if self.surrogate is not None and points:
            pairs = np.stack(mean_and_std(self.surrogate.quantiles(x, SPREAD)), -1).tolist()
            expected = [dict(zip(self.problem.outputs, row, strict=True)) for row in pairs]
        for point, own in zip(points, expected, strict=True):
            self.journal.add(point.role, round_, self.problem.inputs(point.x), own)

    def _test(self, frozen: Frozen, most: int) -> list[Call] | None:
        """The sample's next calls, which may be none for now; or None, once the round has been closed."""
        journal, number = self.journal, len(self.progress.rounds)
        if waiting := list(islice(self._waiting(), max(most, 1))):
            if not self._round or journal.calls[self._round[0]].round != number:
                self._round = [call.id for call in journal.calls.values() if call.round == number]
            if frozen.outstanding(Evidence.of(self.problem, (journal.calls[k] for k in self._round))):
                return waiting[:most]
        if self._out:
            return []
        self._round, schedule = [], self.schedule
        certificate = frozen.certificate(self._evidence(), 0, 0, 0)
        missed = sum(finding.misses for finding in certificate.sets.values())
        closed = self.progress.rounds[-1] | {"verdict": certificate.verdict, "misses": missed}
        again = (
            frozen.can_pass and not certificate.passed and schedule.allowance > 0 and self.strategy.searches
        )
        log.info(
            "Certificate round %d: %s.", number, "not passed; refining" if again else certificate.verdict
        )
        self.frozen = None if again else frozen
        ending = {"stopped": None} if again else {"ended": self._limits}
        with journal.together():
            journal.drop(list(self._waiting()))
            self._save(rounds=[*self.progress.rounds[:-1], closed], testing=False, **ending)
        return None

    def _worth_continuing(self, frozen: Frozen, schedule: Schedule) -> bool:
        """Whether an ended study can gain from the budget or the certificate calls that it has now."""
        if (
            self.progress.ended == self._limits
            or not schedule.left
            or self.progress.stopped in (Stop.EXHAUSTED, Stop.NOISE)
        ):
            return False
        if not self.strategy.searches:
            return not frozen.can_pass
        unfinished = self.progress.stopped in (Stop.BUDGET, Stop.DATA)
        if frozen.certificate(self._evidence(), 0, 0, 0).passed and self.study.certificate.calls != 0:
            # A certified result is given up only where a new round can be paid for.
            return unfinished and schedule.allowance >= schedule.round_cost() + 10
        return unfinished or schedule.allowance > 0

    def _step(self, schedule: Schedule, wanted: int) -> bool:
        """Fit, survey, and either queue the next batch or freeze a result. False if that must wait for a call."""
        progress, evidence = self.progress, self._evidence()
        rng = np.random.default_rng([self.study.run.seed, progress.step])
        pending = np.reshape(
            [self.problem.codes(call.variables) for call in self._out.values()], (-1, evidence.x.shape[1])
        )
        start = np.reshape(progress.start, (-1, evidence.x.shape[1]))
        stop: Stop | None = Stop.EXHAUSTED if schedule.left else Stop.BUDGET
        ample = 0
        if not self.strategy.searches:
            stop = Stop.GIVEN
        elif schedule.left and self._queue("initial", self._sample(evidence, pending, schedule, wanted, rng)):
            return True
        else:
            self.surrogate = self.trainer.fit(evidence, self.surrogate) if evidence.ok.sum() >= 2 else None
        given, doubted = self.study.certificate.tolerance, self.strategy.searches and not self.study.noisy
        if doubted and schedule.spent and twins.disagreement(self.domain, evidence, given):
            stop, schedule = Stop.NOISE, replace(schedule, spent=self.study.run.budget)
        if schedule.left and self.surrogate is not None and self.strategy.searches:
            due = schedule.spent >= min(schedule.thorough, 0.75 * self.study.run.budget)
            probing = doubted and due and all(call.role != "probe" for call in self._out.values())
            if probing and self._queue("", twins.probe(self.domain, evidence, self.surrogate, given)):
                return True
            step = self.strategy.step(evidence, self.surrogate, schedule, start, rng)
            calm, start = (progress.calm or schedule.spent) if step.calm else None, step.start
            self.progress = replace(progress, calm=calm, start=start.tolist(), noise=step.noise)
            schedule, readiness = self.schedule, step.readiness()
            stop = self._search(step, evidence.x, pending, readiness, schedule, wanted, rng)
            ample = schedule.ample(readiness)
        if stop is not None and not self._out:
            self._freeze(self.strategy.freeze(evidence, self.surrogate, schedule, start, ample, rng), stop)
        return stop is None or not self._out

    def _sample(
        self, evidence: Evidence, pending: Array, schedule: Schedule, wanted: int, rng: np.random.Generator
    ) -> Array:
        """The first sample, or more of it while too few calls have succeeded to fit anything."""
        x, ok = np.vstack([evidence.x, pending]), evidence.ok
        if len(x) < schedule.initial:
            return self.strategy.first(max(schedule.initial - len(x), wanted), x, schedule.left, rng)
        if ok.sum() >= max(min(self.domain.dims + 2, schedule.initial), 2):
            return x[:0]
        near = self.strategy.beside(evidence.x[ok], x, rng) if 0 < ok.sum() < len(ok) / 2 else x[:0]
        return (
            near
            if len(near)
            else self.strategy.fill(min(max(len(x) // 8 + 1, wanted), schedule.left), x, rng)
        )

    def _search(
        self,
        step: Step,
        x: Array,
        pending: Array,
        readiness: Readiness,
        schedule: Schedule,
        wanted: int,
        rng: np.random.Generator,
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
        # The last word comes after every other call has been heard.
        last = spare == 1 or (converged and spare)
        batch = step.last_word() if last and not len(pending) else []
        if not batch and (converged or not spare or (last and len(pending))):
            return Stop.CONVERGED if converged else Stop.BUDGET
        size = min(schedule.batch(readiness, wanted), max(spare - (not several), 1))
        if batch := batch or step.batch(size, pending, refine):
            self._queue("", batch)
            return None
        return (
            None
            if self._queue("explore", self.strategy.fill(size, np.vstack([x, pending]), rng))
            else Stop.EXHAUSTED
        )

    def _queue(self, role: str, points: Array | list[Proposal]) -> bool:
        if len(points):
            with self.journal.together():
                self._add(
                    [point if isinstance(point, Proposal) else Proposal(point, role) for point in points]
                )
                self._save(step=self.progress.step + 1)
        return bool(len(points))

    def _freeze(self, frozen: Frozen, stop: Stop) -> None:
        """Fix a result. If it has a sample, that is a new round, and its error is spent here."""
        self.frozen, rounds, testing = frozen, self.progress.rounds, frozen.draws > 0
        if testing:
            rounds = [*rounds, {"error": self.schedule.error, "planned": frozen.draws}]
            log.info("Certificate round %d: testing on up to %d fresh calls.", len(rounds), frozen.draws)
        with self.journal.together():
            self.journal.drop(list(self._waiting()))
            self.journal.put("frozen", to_json(frozen))
            self._add(frozen.outstanding(self._evidence()), len(rounds))
            ended = None if testing else self._limits
            self._save(step=self.progress.step + 1, stopped=stop, testing=testing, rounds=rounds, ended=ended)
