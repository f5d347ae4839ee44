"""`auto`: cross-validate the surrogates that suit the table, and keep the best or a blend of them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls

from sciml_opt.arrays import Array
from sciml_opt.surrogates.base import Recipe, Regressor
from sciml_opt.surrogates.classical.bases import Polynomial, SupportVectors
from sciml_opt.surrogates.classical.local import Neighbours, RadialBasis
from sciml_opt.surrogates.classical.trees import Boosting, Forest
from sciml_opt.surrogates.folds import band_scale, few, refitted, splits
from sciml_opt.surrogates.kinds import Blend
from sciml_opt.surrogates.kriging.model import KrigingModel
from sciml_opt.surrogates.kriging.recipe import Kriging
from sciml_opt.surrogates.neural.recipe import Neural

STRUCTURED = Kriging(trend="auto", additive="auto", warp="auto", separable=False)


def _rivals(rows: int, inputs: int, unexplained: float) -> dict[str, Recipe]:
    """What is worth its time, given the share of the output's spread that Kriging has left unexplained."""
    rough, poor = unexplained > 0.02 and rows >= 15, unexplained > 0.15 and rows >= 15
    trees = poor or (rows >= 200 and unexplained > 0.005)
    worth = {
        "polynomial": (Polynomial(), rough and rows * inputs**2 < 2e6 and inputs <= 30),
        "rbf": (RadialBasis(), rough and rows <= 600),
        "svr": (SupportVectors(), rough and rows <= 600),
        "knn": (Neighbours(), poor and rows * inputs < 1e5),
        "forest": (Forest(), trees and rows * inputs < 1e6),
        "boosting": (Boosting(), trees and 50 <= rows <= 50_000 and rows * inputs < 3e5),
        "neural": (Neural(), rows > 3_000 and unexplained > 0.001),
    }
    return {name: recipe for name, (recipe, wanted) in worth.items() if wanted}


def _weights(errors: Array) -> Array:
    """Of the columns of errors: the best alone, unless a blend of those that matter gains 1%."""
    single = np.eye(errors.shape[1])[np.argmin(np.linalg.norm(errors, axis=0))]
    size = np.linalg.norm(errors @ single) + 1e-300
    weights = nnls(
        np.vstack([errors / size, np.full(len(single), 100)]), np.append(np.zeros(len(errors)), 100)
    )[0]
    weights = np.where(weights > 0.07, weights, 0) if weights.max() > 0.07 else single
    weights /= weights.sum()
    return weights if np.linalg.norm(errors @ weights) < 0.99 * size else single


@dataclass(frozen=True)
class Auto(Recipe):
    kriging: Kriging = STRUCTURED

    def fit(
        self,
        u: Array,
        y: Array,
        *,
        seed: int,
        device: torch.device,
        noise: Array | None = None,
        previous: Regressor | None = None,
    ) -> Regressor:
        if noise is not None or len(np.unique(u, axis=0)) < 10 or not (span := np.ptp(y)):
            # Only Kriging can weigh rows by their noise, and a handful of rows can rank nothing.
            return self.kriging.fit(u, y, seed=seed, device=device, noise=noise)
        # A row that is there twice counts once.
        table = np.round(np.column_stack([u, (y - y.min()) / span]), 8) + 0.0
        _, first, group = np.unique(table, axis=0, return_index=True, return_inverse=True)
        u, y, copies = u[np.sort(first)], y[np.sort(first)], first.argsort().argsort()[group]
        kriging = self.kriging.fit(u, y, seed=seed, device=device)
        members, spread = {"kriging": kriging}, np.std(y / span)
        unseen = kriging.held_out()
        # An exact fit is no accident, and may need every row.
        refit = few(u) and np.abs(unseen[0] - y).max() > 1e-5 * span
        if refit:
            unseen = tuple(
                refitted(lambda rows: self.kriging.fit(u[rows], y[rows], seed=seed, device=device), u, seed)
            )
        unexplained = float(np.sqrt(np.nanmean(((unseen[0] - y) / span) ** 2)) / spread)
        for name, recipe in _rivals(len(u), u.shape[1], unexplained).items():
            members[name] = recipe.fit(u, y, seed=seed, device=device)
        if len(members) > 1 and not refit and isinstance(kriging, KrigingModel):
            unseen = kriging.cross_validated(splits(u, seed))  # on the rivals' folds
        guess, std = unseen
        errors = np.column_stack([guess, *(m.held_out()[0] for m in [*members.values()][1:])]) - y[:, None]
        rows = np.isfinite(errors).all(axis=1)
        weights = _weights(errors[rows] / span)
        rmse = span * np.sqrt(np.mean((errors[rows] / span) ** 2, axis=0))
        blended = errors[:, weights > 0] @ weights[weights > 0]

        # The less Kriging counts, the less its own doubts say about the error.
        floor = float(span * np.sqrt(np.nanmean((blended / span) ** 2)) * (1 - weights[0]))
        scale, honest = band_scale(blended, np.hypot(std, floor))
        ranking = sorted(zip(members, rmse.tolist(), weights.tolist(), strict=True), key=lambda row: row[1])
        kept = [k for k, weight in enumerate(weights) if weight or not k]
        # Between the rows of an exact fit, errors at round-off say nothing about the band.
        scale = max(scale, 1.0) if unexplained < 1e-4 else scale
        settings = {
            "weights": weights[kept].tolist(),
            "scale": min(scale, 1e3),
            "floor": floor,
            "ranking": ranking,
        }
        held_out = np.array([y + blended, honest]).take(copies, axis=1)
        return Blend(tuple([*members.values()][k] for k in kept), settings, held_out)
