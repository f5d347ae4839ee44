"""The neural recipe: tune, train a member on each fold, then retrain each on all rows."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from sciml_opt import progress
from sciml_opt.arrays import Array, Index, as_count
from sciml_opt.errors import InputError, suggest
from sciml_opt.surrogates.base import Recipe, Regressor
from sciml_opt.surrogates.folds import folds
from sciml_opt.surrogates.neural.finish import Finish, finish, step_cost
from sciml_opt.surrogates.neural.model import NeuralModel, centred
from sciml_opt.surrogates.neural.network import ACTIVATIONS
from sciml_opt.surrogates.neural.rung import train
from sciml_opt.surrogates.neural.search import Search, learner_for, rows_of, shuffled
from sciml_opt.threads import threads_for
from sciml_opt.tuning.hyperband import Hyperband, LogRange, Space

log = logging.getLogger("sciml_opt")

SPACE: Space = {
    "depth": [1, 2, 3],
    "width": [12, 16, 24, 32, 64, 96],
    "activation": list(ACTIVATIONS),
    "learning_rate": LogRange(1e-3, 3e-2),
    "batch_size": [32, 64, 128],
    "weight_decay": LogRange(1e-5, 1e-1),
}
_MOST = {
    "depth": 12,
    "width": 2_048,
    "batch_size": 65_536,
    "learning_rate": math.inf,
    "weight_decay": math.inf,
}
# Operations that the finish may spend on a table of 2,000 rows, and its most steps for one member.
_OPERATIONS, _STEPS = 4e11, 400


def _choices(name: str, given: Any) -> list[Any] | LogRange:
    if name not in SPACE:
        raise InputError(f"space has no {name!r}. {suggest(name, SPACE)}")
    values = list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
    continuous = isinstance(SPACE[name], LogRange)

    def valid(value: Any) -> bool:
        if name == "activation":
            return value in ACTIVATIONS
        kind = Real if continuous else Integral
        return (
            isinstance(value, kind)
            and float(value) <= _MOST[name]
            and (float(value) > 0 or (name == "weight_decay" and not value))
        )

    if not values or not all(map(valid, values)):
        wanted = (
            ", ".join(ACTIVATIONS)
            if name == "activation"
            else "positive numbers"
            if continuous
            else f"1 to {_MOST[name]}"
        )
        raise InputError(f"space[{name!r}] takes {wanted}, not {given!r}.")
    if continuous and isinstance(given, tuple) and len(values) == 2 and min(values) > 0:
        return LogRange(*sorted(map(float, values)))
    return [value.item() if isinstance(value, np.generic) else value for value in values]


@dataclass(frozen=True)
class Neural(Recipe):
    """Settings for tuned networks. None of them needs changing.

    space: replaces entries of the search space. A list gives choices, and a tuple (low, high) gives a
        logarithmic range for learning_rate or weight_decay.
    max_epochs, factor: Hyperband's schedule.
    members: the networks in the ensemble, which is also the number of folds.
    effort: multiplies the work of the second-order finish; 0 turns it off.
    checkpoint: a folder in which the search is kept after each rung, so that it resumes if interrupted.
    """

    space: Mapping[str, Any] = field(default_factory=dict)
    max_epochs: int = 27
    factor: int = 3
    members: int = 4
    effort: float = 1.0
    checkpoint: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        as_count(self.max_epochs, "max_epochs", least=1, most=10_000)
        as_count(self.factor, "factor", least=2, most=10)
        as_count(self.members, "members", least=2, most=20)
        if not (isinstance(self.effort, int | float) and 0 <= self.effort < math.inf):
            raise InputError(f"effort must be a number of at least 0, not {self.effort!r}.")
        if not isinstance(self.space, Mapping):
            raise InputError("space must be a dict such as {'width': [16, 32]}.")
        self.search_space()

    def search_space(self) -> Space:
        return {**SPACE, **{name: _choices(name, given) for name, given in self.space.items()}}

    def fit(
        self,
        u: Array,
        y: Array,
        *,
        seed: int,
        device: torch.device,
        noise: Array | None = None,
        previous: Regressor | None = None,
    ) -> NeuralModel:
        fold = folds(u, self.members, seed)
        if len(np.unique(fold)) < 2:
            raise InputError("Too few rows: a network needs at least 2 distinct inputs.")
        fold = np.unique(fold, return_inverse=True)[1]
        warm = (
            previous
            if isinstance(previous, NeuralModel) and len(y) < 2 * previous.settings["searched"]
            else None
        )
        warm = warm if warm and len(warm.weights) == fold.max() + 1 else None
        size = np.abs(y).max() or 1.0
        settings = (
            warm.settings
            if warm
            else {
                "offset": float(y.mean()),
                "span": float(size * (y / size).std() or size),
                "searched": len(y),
            }
        )
        data = torch.tensor(np.column_stack([u, (y - settings["offset"]) / settings["span"]]), device=device)
        data[:, :-1] = centred(data[:, :-1])
        operations = self.effort * _OPERATIONS * min(len(y) / 2_000, math.sqrt(len(y) / 2_000))

        # Given rows enough, some are kept from every member until the end, to calibrate the ensemble as a whole.
        spare = (folds(u, 12, seed + 1) == 0) & (len(np.unique(u, axis=0)) >= 600)
        with torch.inference_mode():
            if warm:
                starts = [
                    Finish(warm.shape, weights.to(device), damping=1e-2) for weights in warm.tensors["folds"]
                ]
            else:
                log.info("Tuning a network on %s.", device)
                starts, found = self._tuned(rows_of(data, ~spare), fold[~spare], seed, operations / 4)
                settings = settings | found
            steps = min(
                round(0.6 * operations / len(starts) / step_cost(starts[0].shape, len(y) * 3 // 4)), _STEPS
            )
            members, final, held_out = [], [], np.empty(len(y))
            for k, start in enumerate(starts):
                progress.report("Second-order finish of the ensemble", k / len(starts))
                own = rows_of(data, fold == k)
                members.append(
                    finish(
                        start,
                        rows_of(data, (fold != k) & ~spare),
                        rows_of(data, (fold == k) & ~spare),
                        max(steps, 2 * bool(self.effort)),
                    )
                )
                held_out[fold == k] = start.shape.forward(members[-1].weights, own[:, :-1]).cpu().numpy()
                # With nothing left to hold out, the retraining is kept short beside the steps that did well.
                more = (min(members[-1].steps, steps) // 6 + 1) * bool(self.effort)
                final.append(finish(members[-1], data, None, more).weights)
        tensors = {
            "weights": torch.stack(final),
            "folds": torch.stack([member.weights for member in members]),
        }
        tensors |= {
            "u": torch.tensor(u),
            "held_out": torch.tensor(settings["offset"] + settings["span"] * held_out),
        }
        truth = data[:, -1].cpu().numpy()
        if spare.any():
            unseen = (
                torch.stack([m.shape.forward(m.weights, rows_of(data, spare)[:, :-1]) for m in members])
                .cpu()
                .numpy()
            )
            calibration = _calibration(unseen.mean(axis=0) - truth[spare], unseen.std(axis=0))
        else:
            # Every member has seen every row by now, so a row's spread is taken halfway to its nearest neighbour.
            between = (u + u[KDTree(u).query(u, k=2)[1][:, 1]]) / 2
            calibration = _calibration(
                held_out - truth, NeuralModel(settings, tensors, device).spread(between)
            )
        return NeuralModel(settings | calibration, tensors, device)

    def _tuned(
        self, data: Tensor, fold: Index, seed: int, operations: float
    ) -> tuple[list[Finish], dict[str, Any]]:
        """Each member after first-order training of the best network, and the record of the search."""
        hyperband = Hyperband(self.search_space(), self.max_epochs, self.factor, seed)
        search = Search(data, fold == 0, seed, Path(self.checkpoint) if self.checkpoint else None)
        with threads_for(0):
            learners = search.tune(hyperband)
        ranking = hyperband.ranking() or sorted(hyperband.trials, key=lambda trial: trial.loss)
        best = search.contest(ranking, learners, operations)[0] if self.effort else ranking[0]

        progress.report("Training the ensemble", 0)
        rows = [np.flatnonzero(fold != k) for k in range(fold.max() + 1)]
        fresh = [learner_for(best.values, data.shape[1] - 1, seed + 10**6 + k) for k in range(len(rows))]
        # A long table gets larger batches, so that the steps stay few.
        batch = max(fresh[0].batch, len(fold) // 400)
        until = int(
            np.clip(4 * self.max_epochs * len(rows[0]) / batch, 1_000, max(8_000, 40 * self.max_epochs))
        )
        fresh = [replace(learner, batch=batch) for learner in fresh]
        with threads_for(batch):
            trained = train(
                fresh, [until] * len(rows), data.float(), shuffled(rows, [batch] * len(rows), seed), fade=True
            )
        weights = [
            (end if end.state.isfinite().all() else start).state[0]
            for start, end in zip(fresh, trained, strict=True)
        ]
        record = {"values": dict(best.values), "trials": [asdict(trial) for trial in hyperband.trials]}
        return [Finish(fresh[0].shape, own.to(data)) for own in weights], record


def _calibration(errors: Array, spread: Array) -> dict[str, float]:
    """Scale the members' spread so that 95% of the held-out errors lie within 1.96 standard deviations."""
    floor = float(np.sqrt(np.mean(spread**2))) + 1e-15
    return {
        "floor": floor,
        "scale": float(np.quantile(np.abs(errors) / np.hypot(spread, floor), 0.95)) / 1.96,
    }
