"""Hyperband as ask and tell, a whole rung of every bracket at a time."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sciml_opt.errors import RunError
from sciml_opt.tuning.oracle import PARENT, START, STOP, Oracle


@dataclass(frozen=True)
class LogRange:
    lower: float
    upper: float


Space = Mapping[str, Sequence[Any] | LogRange]


@dataclass(frozen=True)
class Trial:
    """Candidate number `candidate` is trained from `start` to `stop` units of the resource."""

    candidate: int
    values: Mapping[str, Any]
    start: int
    stop: int
    # Lower is better, and infinite where the training diverged.
    loss: float = math.nan


class Hyperband:
    """The same seed and the same losses give the same trials, which is how a search is resumed."""

    def __init__(self, space: Space, most: int, factor: int = 3, seed: int = 0) -> None:
        self.space, self.most, self.factor = space, most, factor
        self.trials: list[Trial] = []
        self._running: list[Trial] = []
        self._candidates: dict[str, int] = {}
        sizes = {name: 0 if isinstance(given, LogRange) else len(given) for name, given in space.items()}
        self._rungs = int(math.log(most, factor) + 1e-9)
        # The oracle stops silently when it runs out of new combinations. A small space is listed and halved.
        small = 0 < math.prod(sizes.values()) <= 3 * factor**self._rungs
        self._oracle = None if small else Oracle(sizes, most, factor, seed)

    def _value(self, name: str, drawn: Any) -> Any:
        given = self.space[name]
        return (
            given.lower * (given.upper / given.lower) ** drawn
            if isinstance(given, LogRange)
            else given[drawn]
        )

    def _halved(self) -> list[Trial]:
        if not self.trials:
            lists = [given for given in self.space.values() if not isinstance(given, LogRange)]
            every = [dict(zip(self.space, values, strict=True)) for values in itertools.product(*lists)]
            rungs = min(self._rungs, math.ceil(math.log(len(every), self.factor) - 1e-9))
            return [
                Trial(k, values, 0, math.ceil(self.most / self.factor**rungs))
                for k, values in enumerate(every)
            ]
        ranked = sorted(self.trials[-len(self._running) :], key=lambda trial: trial.loss)
        kept = ranked[: math.ceil(len(ranked) / self.factor)]
        return [
            Trial(t.candidate, t.values, t.stop, min(t.stop * self.factor, self.most))
            for t in kept
            if t.stop < self.most
        ]

    def ask(self) -> list[Trial]:
        """Empty when the search is over."""
        if self._oracle is None:
            self._running = self._halved()
        else:
            self._running = []
            for key, drawn in self._oracle.ask().items():
                self._candidates[key] = self._candidates.get(drawn.get(PARENT, ""), len(self._candidates))
                values = {name: self._value(name, drawn[name]) for name in self.space}
                self._running.append(Trial(self._candidates[key], values, drawn[START], drawn[STOP]))
        if not self._running and not any(math.isfinite(trial.loss) for trial in self.trials):
            raise RunError(
                f"All {len(self.trials)} Hyperband trials diverged. Lower the learning rate in the search space."
            )
        return self._running

    def tell(self, losses: Sequence[float]) -> None:
        losses = [loss if math.isfinite(loss) else math.inf for loss in losses]
        self.trials += [replace(trial, loss=loss) for trial, loss in zip(self._running, losses, strict=True)]
        if self._oracle is not None:
            self._oracle.tell(losses)

    def ranking(self) -> list[Trial]:
        """Each candidate's last trial that did not diverge: the longest trained first, and then by loss."""
        last = {trial.candidate: trial for trial in self.trials}
        return sorted(
            (t for t in last.values() if math.isfinite(t.loss)), key=lambda trial: (-trial.stop, trial.loss)
        )
