"""Forests and boosted trees. scikit-learn grows them, and they are kept as arrays, since its own form is a pickle."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.surrogates.validated import Parts, Plain, Validated


class TreesModel(Plain):
    """The sum of its trees' leaves. A leaf is its own child."""

    kind = "trees"

    def scaled(self, u: Array) -> Array:
        arrays, values = self.arrays, u.astype(np.float32).ravel()  # the trees were grown in float32
        nodes = np.tile(arrays["roots"], len(u))
        starts = np.repeat(np.arange(len(u)) * u.shape[1], len(arrays["roots"]))
        moving = np.arange(len(nodes))
        while len(moving):
            at = nodes[moving]
            nodes[moving] = arrays["children"].take(
                2 * at + (values[starts[moving] + arrays["feature"][at]] > arrays["threshold"][at])
            )
            moving = moving[nodes[moving] > at]  # a child comes after its parent, and a leaf points at itself
        return arrays["value"][nodes].reshape(len(u), -1).sum(axis=1)

    def doubt(self, u: Array) -> Array:
        return np.sqrt(super().doubt(u))


def _flattened(estimators: Iterable[Any], weight: float) -> dict[str, Any]:
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    children = np.vstack(
        [
            np.column_stack([t.children_left, t.children_right]) + root
            for t, root in zip(trees, roots, strict=False)
        ]
    )
    feature = np.concatenate([tree.feature for tree in trees])
    return {
        "roots": roots[:-1].astype(np.int32),
        "children": np.where(feature[:, None] < 0, np.arange(roots[-1])[:, None], children).astype(np.int32),
        "feature": np.maximum(feature, 0).astype(np.int16),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "value": weight * np.concatenate([tree.value.ravel() for tree in trees]),
    }


@dataclass(frozen=True)
class Forest(Validated):
    """A random forest or extremely randomised trees."""

    model = TreesModel

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        leaf = len(v) // 5_000 + 1
        return [
            {"extra": True, "leaf": leaf},
            {"extra": True, "leaf": 3 * leaf},
            {"extra": False, "leaf": leaf},
        ][: 1 if leaf > 2 else 3]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

        kind = ExtraTreesRegressor if choice["extra"] else RandomForestRegressor
        forest = kind(100, min_samples_leaf=choice["leaf"], random_state=seed % 2**32).fit(u, v)
        return {"name": "extra trees" if choice["extra"] else "random forest"}, _flattened(forest, 1 / 100)


@dataclass(frozen=True)
class Boosting(Validated):
    """Stochastic gradient boosting."""

    model, most_rows = TreesModel, 50_000

    def choices(self, u: Array, v: Array) -> list[dict[str, Any]]:
        return [{"depth": depth} for depth in ((3, 6) if len(v) < 5_000 else (6,))]

    def train(self, u: Array, v: Array, seed: int, **choice: Any) -> Parts:
        from sklearn.ensemble import GradientBoostingRegressor

        count = int(np.clip(min(len(v), 4e6 / len(v)), 100, 700))
        settings = {
            "subsample": 0.7 if len(v) > 9 else 1.0,
            "min_samples_leaf": 3,
            "max_features": 0.65,
            "init": "zero",
        }
        boosted = GradientBoostingRegressor(
            n_estimators=count,
            learning_rate=0.07,
            max_depth=choice["depth"],
            random_state=seed % 2**32,
            **settings,
        )
        name = f"{count} boosted trees of depth {choice['depth']}"
        return {"name": name}, _flattened(boosted.fit(u, v).estimators_[:, 0], 0.07)
