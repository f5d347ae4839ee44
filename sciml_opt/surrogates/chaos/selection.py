"""Choosing polynomial terms: least-angle regression ranks them, and leave-one-out error sets the cut."""

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.linalg import solve_triangular

from sciml_opt.arrays import Array, Index
from sciml_opt.surrogates.kriging.trend import PolynomialMean

MAX_DEGREE = 16
# Candidate terms in one regression, entries in its matrix, and terms that it may keep.
_CANDIDATES, _ENTRIES, _KEPT = 2_000, 20_000_000, 300


@dataclass(frozen=True)
class Selection:
    """Powers in order of entry, the constant first, and their corrected leave-one-out error over var(y)."""

    powers: Index
    error: float
    # The basis that they came from.
    degree: int = 1
    norm: float = 1.0


def hyperbolic(varied: Index, dims: int, degree: int, norm: float, most: int) -> Index | None:
    """Powers of the `varied` inputs with a q-norm up to `degree`. None if there are more than `most`."""
    powers, used = np.zeros((1, dims), dtype=np.intp), np.zeros(1)
    cost = np.arange(degree + 1.0) ** norm
    for k in varied:
        rows, own = np.nonzero(used[:, None] + cost <= cost[-1] + 1e-9)
        if len(rows) > most:
            return None
        powers, used = powers[rows], used[rows] + cost[own]
        powers[:, k] = own
    return powers


def _cut(basis: Array, y: Array) -> tuple[int, float]:
    """How many leading columns give the least error. One QR factor serves every nested least-squares fit."""
    n = len(y)
    q, r = np.linalg.qr(basis)
    size = int(np.cumprod(np.abs(r.diagonal()) > 1e-7 * math.sqrt(n)).sum())
    q, r = q[:, :size], r[:size, :size]
    residuals = (y[:, None] - np.cumsum(q * (y @ q), axis=1)) / np.maximum(1 - np.cumsum(q**2, axis=1), 1e-12)
    # Chapelle, Vapnik and Bengio's correction for small samples.
    trace = np.cumsum(np.square(solve_triangular(r, np.eye(size))).sum(axis=0))
    errors = np.mean(residuals**2, axis=0) * n / (n - np.arange(1, size + 1)) * (1 + trace)
    # A constant has no variance to report, so it is the answer only where nothing else can be fitted.
    first = min(size - 1, 1)
    best = first + int(np.argmin(np.maximum(errors[first:], 1e-24)))
    return best + 1, float(errors[best])


def _regress(u: Array, y: Array, powers: Index) -> Selection:
    from sklearn.linear_model import lars_path

    basis = PolynomialMean(powers).basis(torch.as_tensor(u)).numpy()
    centred = basis[:, 1:] - basis[:, 1:].mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-6)
    most = min(len(y) - 3, len(powers) - 1, _KEPT)
    with warnings.catch_warnings(action="ignore"):  # it reports each dependent column that it skips
        # The path ends at an absolute correlation of 1e-7, which this scale puts at round-off.
        ranked = lars_path(centred, 1e8 * y, method="lar", max_iter=max(most, 1), return_path=False)[1]
    order = np.array([0, *(np.array(ranked[: max(most, len(y) > 2)], dtype=int) + 1)])
    size, error = _cut(basis[:, order], y)
    return Selection(powers[order[:size]], error)


def select(u: Array, y: Array, degree: int = MAX_DEGREE, norm: float | None = None) -> Selection:
    """Raise the degree, up to the given one, until the error stops falling. Sparser bases reach higher.

    With a `norm`, only that basis is tried, at the highest degree that fits.
    """
    varied, dims = np.flatnonzero(np.ptp(u, axis=0) > 0), u.shape[1]
    best = Selection(np.zeros((1, dims), dtype=np.intp), math.inf)
    if not len(varied) or np.ptp(y) <= 1e-14 * np.abs(y).max():
        return best
    y, most, tried = (y - y.mean()) / y.std(), max(min(_CANDIDATES, _ENTRIES // len(y)), dims + 1), set()
    for q in (norm,) if norm else (1.0, 0.7, 0.45):
        record, stale = math.inf, 0
        for top in range(degree, 0, -1) if norm else range(1, degree + 1):
            powers = hyperbolic(varied, dims, top, q, most)
            if norm and powers is None:
                continue
            if powers is None or stale == 3 or best.error < 1e-20:
                break
            if (key := powers.tobytes()) not in tried:
                tried.add(key)
                found = replace(_regress(u, y, powers), degree=top, norm=q)
                if norm:
                    return found
                record, stale = (found.error, 0) if found.error < 0.95 * record else (record, stale + 1)
                best = found if found.error < 0.95 * best.error else best
    return best
