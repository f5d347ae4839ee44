"""keras-tuner's Hyperband schedule, without its files and without TensorFlow."""

import functools
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# The oracle's own keys, beside the values of a trial.
START, STOP, PARENT = "tuner/initial_epoch", "tuner/epochs", "tuner/trial_id"


@functools.cache
def _library() -> Any:
    """Keras reads its backend and its home folder from the environment as it is imported."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as home, warnings.catch_warnings(action="ignore"):
        os.environ.setdefault("KERAS_BACKEND", "torch")
        os.environ["KERAS_HOME"] = home
        try:
            import keras_tuner
        finally:
            os.environ.clear()
            os.environ.update(before)
    return keras_tuner


class Oracle:
    """Each dimension of the space is a count of choices, or 0 for a share between 0 and 1."""

    def __init__(self, sizes: Mapping[str, int], most: int, factor: int, seed: int) -> None:
        tuner = _library()

        class InMemory(tuner.oracles.HyperbandOracle):  # type: ignore[name-defined]
            def save(self) -> None: ...
            def _save_trial(self, trial: Any) -> None: ...

        space = tuner.HyperParameters()
        for name, size in sizes.items():
            space.Choice(name, list(range(size))) if size else space.Float(name, 0, 1)
        # To the oracle a seed of 0 means none, and nearby seeds replay one stream.
        own = int(np.random.default_rng(seed).integers(10**6, 2**30))
        self._oracle = InMemory(
            tuner.Objective("loss", "min"),
            most,
            factor,
            seed=own,
            hyperparameters=space,
            max_consecutive_failed_trials=None,
        )
        self._oracle.verbose, self._asked = 0, 0
        self._running: list[Any] = []

    def ask(self) -> dict[str, dict[str, Any]]:
        """One rung of every bracket, by trial. Empty at the end."""
        self._running = []
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            while True:
                self._asked += 1
                trial = self._oracle.create_trial(str(self._asked))
                if trial.status != "RUNNING":
                    return {t.trial_id: t.hyperparameters.values for t in self._running}
                self._running.append(trial)

    def tell(self, losses: Sequence[float]) -> None:
        """A NaN would block its bracket's promotions, so pass infinity."""
        with warnings.catch_warnings(action="ignore"):
            for trial, loss in zip(self._running, losses, strict=True):
                self._oracle.update_trial(trial.trial_id, {"loss": loss})
                trial.status = "COMPLETED"
                self._oracle.end_trial(trial)
