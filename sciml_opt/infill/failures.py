"""Where the rigorous model is likely to fail, learned from the calls that did."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from sciml_opt.arrays import Array

# Clearances at which a point is worth a call, and at which a design may be returned without one.
WORTH_TRYING, SAFE = 0.3, 1.0


class FailureMap:
    """Clearance is about 1 beside the outermost successes, and falls through 0 on the way to the failures."""

    def __init__(self, succeeded: Array, failed: Array, rate: float = 0.0) -> None:
        """Both are rows of scaled inputs, and neither is empty. `rate` is the share of recent calls that failed."""
        from sklearn.svm import SVC  # slow to import, and most studies never fail

        self.gamma = 2 / succeeded.shape[1]
        labels = np.repeat([1, -1], [len(succeeded), len(failed)])
        boundary = SVC(C=1e4, gamma=self.gamma, max_iter=2_000_000).fit(
            np.vstack([succeeded, failed]), labels
        )
        self.support, self.weights = boundary.support_vectors_, boundary.dual_coef_[0]
        self.intercept = boundary.intercept_[0]
        # The more calls have been failing, the closer to known ground the next ones stay.
        self.caution = 1 + 12 * max(rate - 0.1, 0)
        self.succeeded, self.failed = KDTree(succeeded), KDTree(failed)

    def boundary(self, u: Array) -> Array:
        """Positive where a call is more likely to succeed than to fail."""
        return np.exp(-self.gamma * cdist(u, self.support, "sqeuclidean")) @ self.weights + self.intercept

    def clearance(self, u: Array) -> Array:
        smooth = self.boundary(u)
        # The smooth boundary passes over a lone failure among successes, so each also keeps its own ground.
        ratio = self.failed.query(u)[0] / (self.succeeded.query(u)[0] + 1e-12)
        clearance = np.minimum(smooth + 1e-2, WORTH_TRYING + (SAFE - WORTH_TRYING) * (ratio - 0.6) / 0.4)
        return SAFE + self.caution * (clearance - SAFE)
