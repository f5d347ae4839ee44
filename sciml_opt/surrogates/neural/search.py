"""Choosing a network: Hyperband on first-order training, then a contest of finalists under the finish."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sciml_opt import progress
from sciml_opt.arrays import Index, Mask
from sciml_opt.files import write_whole
from sciml_opt.surrogates import storage
from sciml_opt.surrogates.neural.finish import Finish, finish, step_cost
from sciml_opt.surrogates.neural.network import Shape
from sciml_opt.surrogates.neural.rung import Batches, Learner, train
from sciml_opt.tuning.hyperband import Hyperband, Trial

# An epoch is one pass over the rows, but no shorter or longer than this.
_EPOCH = (512, 4_096)
_FINALISTS = 6


def learner_for(values: Mapping[str, Any], inputs: int, seed: int) -> Learner:
    shape = Shape(inputs, values["depth"], values["width"], values["activation"])
    return Learner.new(shape, values["learning_rate"], values["batch_size"], values["weight_decay"], seed)


def rows_of(data: Tensor, chosen: Mask) -> Tensor:
    return data[torch.as_tensor(chosen)]


def shuffled(rows: list[Index], sizes: list[int], seed: int) -> Batches:
    """Each learner goes through its own rows again and again, in an order that depends on the pass alone."""

    def batches(k: int, start: int, count: int) -> Tensor:
        first, skipped = divmod(start * sizes[k], len(rows[k]))
        passes = range(first, first + (skipped + count * sizes[k]) // len(rows[k]) + 1)
        order = np.concatenate([np.random.default_rng([seed, p]).permutation(rows[k]) for p in passes])
        return torch.as_tensor(order[skipped : skipped + count * sizes[k]].reshape(count, -1))

    return batches


@dataclass(frozen=True)
class Search:
    """`data` holds the inputs and then the target, in float64 on the device. `held` marks the rows that judge."""

    data: Tensor
    held: Mask
    seed: int
    checkpoint: Path | None = None

    def tune(self, hyperband: Hyperband) -> dict[int, Learner]:
        """Each candidate as its last trial left it."""
        rows, single = np.flatnonzero(~self.held), self.data.float()
        judges, epoch = rows_of(single, self.held)[: _EPOCH[1]], int(np.clip(len(rows), *_EPOCH))
        file, (losses, stored) = self._file(hyperband), self._stored(hyperband)
        learners: dict[int, Learner] = {}
        while trials := hyperband.ask():
            progress.report(
                f"Hyperband on {self.data.device}",
                len(hyperband.trials) / (len(hyperband.trials) + 2 * len(trials)),
            )
            starts = [
                learners.get(t.candidate)
                or learner_for(t.values, single.shape[1] - 1, self.seed + t.candidate)
                for t in trials
            ]
            until = [t.stop * math.ceil(epoch / start.batch) for t, start in zip(trials, starts, strict=True)]
            if len(losses) > len(hyperband.trials):
                states = [stored[str(t.candidate)] for t in trials]
                ends = [
                    Learner(s.shape, s.rate, s.batch, s.decay, state, steps)
                    for s, state, steps in zip(starts, states, until, strict=True)
                ]
            else:
                ends = train(
                    starts,
                    until,
                    single,
                    shuffled([rows] * len(starts), [s.batch for s in starts], self.seed),
                )
                errors = (
                    end.shape.forward(end.state[0].to(single), judges[:, :-1]) - judges[:, -1] for end in ends
                )
                losses += [float(error.square().mean()) for error in errors]
            learners |= {trial.candidate: end for trial, end in zip(trials, ends, strict=True)}
            hyperband.tell(losses[len(hyperband.trials) :][: len(trials)])
            if file and len(losses) == len(hyperband.trials):
                write_whole(
                    file,
                    storage.pack({"losses": losses}, {str(k): each.state for k, each in learners.items()}),
                )
        return learners

    def _file(self, hyperband: Hyperband) -> Path | None:
        """Named after all that the search depends on, so that no other search can take it for its own."""
        if self.checkpoint is None:
            return None
        settings = repr((hyperband.space, hyperband.most, hyperband.factor, self.seed)).encode()
        self.checkpoint.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256(settings + self.data.cpu().numpy().tobytes()).hexdigest()
        return self.checkpoint / f"hyperband-{digest[:16]}.safetensors"

    def _stored(self, hyperband: Hyperband) -> tuple[list[float], dict[str, Tensor]]:
        file = self._file(hyperband)
        if file is None or not file.exists():
            return [], {}
        header, tensors = storage.unpack(file.read_bytes(), str(file))
        return header["losses"], tensors

    def contest(
        self, ranking: list[Trial], learners: dict[int, Learner], operations: float
    ) -> tuple[Trial, Finish]:
        """Successive halving on the finish, with equal work for each: a small network gets more steps.

        Beside Hyperband's best two stand its best of each other size and smoothness, since the network that
        first-order training favours is seldom the one that the finish takes furthest.
        """
        data, held = (
            rows_of(self.data, ~self.held)[:20_000],
            rows_of(self.data, self.held)[:5_000],
        )
        classes: dict[tuple[Any, ...], Trial] = {}
        for trial in ranking:
            shape = learners[trial.candidate].shape
            if (
                shape.activation != "relu"
                and shape.depth > 1
                and step_cost(shape, len(data)) * 25 < operations
            ):
                classes.setdefault((shape.depth, shape.width, shape.activation), trial)
        chosen = list({t.candidate: t for t in [*ranking[:2], *classes.values()]}.values())[:_FINALISTS]
        field = [
            (t, Finish(learners[t.candidate].shape, learners[t.candidate].state[0].to(data))) for t in chosen
        ]
        for kept in (3, 1):
            progress.report("Second-order finish of the finalists", 0.5 * (kept == 1))
            share = operations / 2 / len(field)
            field = [
                (t, finish(f, data, held, max(round(share / step_cost(f.shape, len(data))), 1)))
                for t, f in field
            ]
            field = sorted(field, key=lambda pair: pair[1].error)[:kept]
        return field[0]
