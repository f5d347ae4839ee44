"""Any surrogate as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sciml_opt.surrogates.fitting import fit


class SurrogateRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`surrogate` is a name or a recipe, as for `fit`. The fitted Surrogate is `model_`."""

    def __init__(self, surrogate: Any = "auto", random_state: Any = 0, device: str = "auto") -> None:
        self.surrogate, self.random_state, self.device = surrogate, random_state, device

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2)
        state = self.random_state
        seed = state if isinstance(state, int) else int(check_random_state(state).randint(2**31))
        self.model_ = fit(
            X, np.asarray(y, dtype=float), self.surrogate, seed=seed, device=self.device, progress=False
        )
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        return self.model_.predict(X, return_std=True) if return_std else self.model_.predict(X)
