"""BoTorch's usual loop, with its default model: qLogNEI for one objective and qLogNEHVI for several."""

import warnings

import numpy as np
import torch
from botorch.acquisition import qLogNoisyExpectedImprovement
from botorch.acquisition.multi_objective import IdentityMCMultiOutputObjective
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.objective import GenericMCObjective
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy.stats import qmc


def fitted(u, y):
    model = SingleTaskGP(torch.tensor(u), -torch.tensor(y))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def propose(u, y, m, reference=None):
    """The next point in the unit cube. y holds m objectives to minimise, then constraints that hold up to 0."""
    model, seen = fitted(u, y), torch.tensor(u)
    constraints = [lambda z, k=k: -z[..., k] for k in range(m, y.shape[1])] or None
    if m == 1:
        objective = GenericMCObjective(lambda z, X=None: z[..., 0])
        score = qLogNoisyExpectedImprovement(model, seen, objective=objective, constraints=constraints)
    else:
        score = qLogNoisyExpectedHypervolumeImprovement(
            model,
            [-r for r in reference],
            seen,
            objective=IdentityMCMultiOutputObjective(list(range(m))),
            constraints=constraints,
            prune_baseline=True,
        )
    box = torch.tensor([[0.0] * u.shape[1], [1.0] * u.shape[1]], dtype=torch.float64)
    return optimize_acqf(score, box, q=1, num_restarts=8, raw_samples=256)[0].numpy()


def run(function, dims, m, calls, seed, reference=None):
    """Every point and its outputs, from 2 (dims + 1) Sobol points on."""
    torch.manual_seed(seed)
    with warnings.catch_warnings(action="ignore"):
        u = qmc.Sobol(dims, rng=seed).random(min(2 * dims + 2, calls))
        y = function(u)
        while len(u) < calls:
            point = propose(u, y, m, reference)
            u, y = np.vstack([u, point]), np.vstack([y, function(point)])
    return u, y


def denoised(u, y):
    """The posterior mean at the points, by which a noisy run's best ones are chosen."""
    with warnings.catch_warnings(action="ignore"):
        return -fitted(u, y).posterior(torch.tensor(u)).mean.detach().numpy()
