import itertools

import moocore
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sciml_opt.optimizers.pareto import nondominated, spread, within

TABLES = arrays(
    float, st.tuples(st.integers(1, 25), st.integers(1, 4)), elements=st.sampled_from([0, 1, 2, 3, np.nan])
)


@given(TABLES)
def test_nondominated_matches_the_definition(f):
    rows = [tuple(row) for row in f if np.isfinite(row).all()]
    front = {a for a in rows if not any(b != a and np.less_equal(b, a).all() for b in rows)}
    assert sorted(map(tuple, f[nondominated(f)])) == sorted(front)


@given(TABLES)
def test_within_matches_the_definition(f):
    best = f[nondominated(f)]
    assert within(f, best, np.ones(f.shape[1])).tolist() == [any((a - b <= 1).all() for b in best) for a in f]


def test_nan_rows_in_any_order_leave_the_front_alone():
    for rows in itertools.permutations([(1, 4), (2, 2), (3, 3), (4, 1), (np.nan, 0)]):
        f = np.array(rows)
        assert moocore.hypervolume(f[nondominated(f)], ref=[5, 5]) == 11


@pytest.mark.parametrize("m", [2, 3, 4])
def test_spread_keeps_more_hypervolume_than_any_of_50_random_choices(m):
    rng = np.random.default_rng(0)
    f = np.abs(rng.standard_normal((3000, m)))
    f /= np.linalg.norm(f, axis=1, keepdims=True)
    rows = spread(f, 30)
    chance = max(moocore.hypervolume(rng.permutation(f)[:30], ref=[1.1] * m) for _ in range(50))
    assert len(set(rows)) == 30 and moocore.hypervolume(f[rows], ref=[1.1] * m) > chance
