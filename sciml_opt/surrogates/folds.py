"""Folds for cross-validation."""

import numpy as np

from sciml_opt.arrays import Array, Index


def folds(u: Array, count: int, seed: int) -> Index:
    """Each row's fold. Repeated inputs share one, and rows that are appended leave the earlier ones in theirs."""
    _, first, group = np.unique(np.round(u, 9) + 0.0, axis=0, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(seed).random((len(first) // count + 1, count)).argsort(axis=1).ravel()
    return shuffled[first.argsort().argsort()][group]
