"""Fitting a study's surrogate to its calls."""

import numpy as np
import torch

from sciml_opt.errors import InputError
from sciml_opt.study.evidence import Evidence
from sciml_opt.study.strategy import Strategy
from sciml_opt.surrogates.base import choose_device
from sciml_opt.surrogates.surrogate import Surrogate, sample_of


class Trainer:
    def __init__(self, strategy: Strategy) -> None:
        self.study, self.domain = strategy.study, strategy.domain
        self.recipe, self.device = strategy.recipe(), choose_device(self.study.run.device)

    def fit(self, evidence: Evidence, previous: Surrogate | None) -> Surrogate:
        u, y, seed = self.domain.unit(evidence.x[evidence.ok]), evidence.y[evidence.ok], self.study.run.seed
        if previous is not None and len(previous.y) == len(y):
            return previous
        earlier = previous.models if previous else [None] * y.shape[1]
        reported = [
            v if self.study.noisy and np.all((v >= 0) & (v < np.inf)) else None
            for v in evidence.variance[evidence.ok].T
        ]
        models = tuple(
            self.recipe.fit(u, column, seed=seed, device=self.device, noise=noise, previous=model)
            for column, noise, model in zip(y.T, reported, earlier, strict=True)
        )
        return Surrogate(
            self.domain.columns, evidence.problem.outputs, models, y, x=sample_of(evidence.x[evidence.ok])
        )

    def restore(self, saved: bytes | None, optional: bool = False) -> Surrogate | None:
        parts = {"kernel": getattr(self.recipe, "kernel", None), "mean": getattr(self.recipe, "trend", None)}
        own = {name: part if isinstance(part, torch.nn.Module) else None for name, part in parts.items()}
        try:
            return Surrogate.from_bytes(saved, "The journal's surrogate", self.device, own) if saved else None
        except InputError:
            if optional:  # it has the user's own kernel, which a reader of the results does not
                return None
            raise
