"""Where the rigorous model is likely to fail, learned from the calls that did."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from sciml_opt.arrays import Array

# Clearances at which a point is worth a call, and at which a design may be returned without one.
WORTH_TRYING, SAFE = 0.3, 1.0


def _scales(u: Array, labels: Array) -> Array:
    """How much each input counts in the distance. Failures often follow one input, and may do so in bands, so a
    sharper scale is taken where it predicts the labels clearly better, each left out in turn."""
    rows = np.linspace(0, len(u) - 1, min(len(u), 250)).astype(int)
    u, labels, dims = u[rows], labels[rows] - labels[rows].mean(), u.shape[1]

    def error(scales: Array) -> float:
        inverse = np.linalg.inv(np.exp(-cdist(u * scales, u * scales, "sqeuclidean")) + 0.03 * np.eye(len(u)))
        return float(np.mean((inverse @ labels / inverse.diagonal()) ** 2))

    usual = np.full(dims, np.sqrt(2 / dims))
    rivals = [
        3 * usual,
        *(np.where(own, size, usual / 3) for own in np.eye(dims, dtype=bool)[:30] for size in (4, 12)),
    ]
    best = min(rivals, key=error)
    return best if error(best) < 0.75 * error(usual) else usual


class FailureMap:
    """Clearance is about 1 beside the outermost successes, and falls through 0 on the way to the failures."""

    def __init__(self, succeeded: Array, failed: Array, rate: float = 0.0) -> None:
        """Both are rows of scaled inputs, and neither is empty. `rate` is the share of recent calls that failed."""
        from sklearn.svm import SVC  # slow to import, and most studies never fail

        labels = np.repeat([1, -1], [len(succeeded), len(failed)])
        self.scales = _scales(np.vstack([succeeded, failed]), labels)
        succeeded, failed = succeeded * self.scales, failed * self.scales
        boundary = SVC(C=1e4, gamma=1.0, max_iter=2_000_000).fit(np.vstack([succeeded, failed]), labels)
        self.support, self.weights = boundary.support_vectors_, boundary.dual_coef_[0]
        self.intercept = boundary.intercept_[0]
        # The more calls have been failing, the closer to known ground the next ones stay.
        self.caution = 1 + 12 * max(rate - 0.1, 0)
        self.succeeded, self.failed = KDTree(succeeded), KDTree(failed)

    def boundary(self, u: Array) -> Array:
        """Positive where a call is more likely to succeed than to fail."""
        return np.exp(-cdist(u * self.scales, self.support, "sqeuclidean")) @ self.weights + self.intercept

    def clearance(self, u: Array) -> Array:
        smooth = self.boundary(u)
        # The smooth boundary passes over a lone failure among successes, so each also keeps its own ground.
        ratio = self.failed.query(u * self.scales)[0] / (self.succeeded.query(u * self.scales)[0] + 1e-12)
        clearance = np.minimum(smooth + 1e-2, WORTH_TRYING + (SAFE - WORTH_TRYING) * (ratio - 0.6) / 0.4)
        return SAFE + self.caution * (clearance - SAFE)
